"""Matrices in, results in and out, and the named data set."""
