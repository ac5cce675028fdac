"""Mutations that a matrix product chooses, from a library of small expressions."""
