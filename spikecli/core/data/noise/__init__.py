"""The noise and the factors, fitted together at a given rank."""
