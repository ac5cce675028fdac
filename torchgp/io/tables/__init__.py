"""Tables as people save them, read into arrays."""

from torchgp.io.tables.selection import read_grouped_inputs, read_inputs, read_training_table
from torchgp.io.tables.series import read_series
from torchgp.io.tables.training import TrainingTable

__all__ = [
    "TrainingTable",
    "read_grouped_inputs",
    "read_inputs",
    "read_series",
    "read_training_table",
]
