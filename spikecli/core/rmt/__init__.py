"""Random matrix theory: the spectrum of noise, and what a signal does to it."""
