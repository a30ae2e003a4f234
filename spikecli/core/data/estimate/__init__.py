"""What is estimated from the whitened matrix: components, the matrix, a covariance."""
