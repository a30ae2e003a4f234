"""Gaussian matrices, dense and lazy, and the instances planted in them."""
