"""Denoising a signal of extensive rank."""
