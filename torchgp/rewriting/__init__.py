"""Simplifying and hashing programs."""
