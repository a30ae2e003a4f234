"""Bayes-optimal theory of the rank-one models, and AMP."""
