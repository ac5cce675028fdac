"""What the benchmark scripts share: problems, tools, workers and the judges."""
