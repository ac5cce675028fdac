"""The `numba` back end: a fused interpreter over tiles of rows, in vector instructions."""
