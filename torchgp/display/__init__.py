"""A search on a screen. It draws plain snapshots, and imports no torch."""

from torchgp.display.front import front_table, summary_table
from torchgp.display.live import watching
from torchgp.display.noise import noise_lines

__all__ = ["front_table", "noise_lines", "summary_table", "watching"]
