"""Tables as people save them, read into arrays."""

from torchgp.io.tables.selection import TrainingTable, read_inputs, read_training_table

__all__ = ["TrainingTable", "read_inputs", "read_training_table"]
