"""The spectrum of the whitened matrix, and how many components it shows."""
