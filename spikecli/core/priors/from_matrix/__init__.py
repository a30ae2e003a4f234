"""Priors fitted to the noisy rows that they then denoise (empirical Bayes), one family a file."""
