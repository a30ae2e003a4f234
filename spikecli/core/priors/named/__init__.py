"""Priors and activations that are given by name or by formula."""
