"""Approximate message passing (AMP) under a prior that is given."""
