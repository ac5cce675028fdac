"""Fitting the constants of a given formula, and what the data says of them."""
