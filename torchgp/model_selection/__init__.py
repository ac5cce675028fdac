"""Which formula the data supports: the noise, one likelihood, one prior, and the pick.

A formula's *description length* is minus the logarithm of its prior times its likelihood, in nats.
`pick.py` reads from top to bottom, and the shortest description wins.
"""
