"""Many searches from one file: a grid of settings, data sets and seeds."""
