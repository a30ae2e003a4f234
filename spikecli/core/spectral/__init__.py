"""PCA and LAMP, their limits, and detection."""
