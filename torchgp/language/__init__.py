"""Operators and formulas. Imports no torch."""
