"""Populations as tensors, and the back ends that run them."""
