"""How a matrix is stored: dense or sparse, less a fit, and scaled."""
