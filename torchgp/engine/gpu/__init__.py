"""The `triton` back end: fused interpreters, with a block for each program and slice of rows."""
