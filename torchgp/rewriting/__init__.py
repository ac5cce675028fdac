"""Simplifying programs."""
