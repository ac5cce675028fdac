"""Tables in, models in and out. Imports no torch."""
