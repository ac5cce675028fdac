"""Drives a search from data to a model: held-out rows, signals and run folders."""
