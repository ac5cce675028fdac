"""Fitting the constants of programs to data."""
