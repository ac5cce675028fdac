"""The evolutionary loop: its state, and the step from one generation to the next."""
