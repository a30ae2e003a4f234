"""Priors of the spike, each with its denoiser."""
