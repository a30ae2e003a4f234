"""Low-rank factors by AMP, with the priors of both sides learned from the matrix itself."""
