"""A search on a screen. It draws plain snapshots, and imports no torch."""

from torchgp.display.front import front_table
from torchgp.display.live import watching

__all__ = ["front_table", "watching"]
