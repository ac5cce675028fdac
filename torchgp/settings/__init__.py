"""Every setting, declared once with its default, range and help. Imports no torch."""

from torchgp.settings.search import Settings

__all__ = ["Settings"]
