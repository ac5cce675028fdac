"""Differential equations from measurements over time."""
