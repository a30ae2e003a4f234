"""What is set aside before a matrix is modelled."""
