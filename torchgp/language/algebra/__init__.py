"""Algebra on one formula at a time, to write a result as a scientist would."""
