"""Priors that are learned from example signals."""
