"""What the rank-one commands share."""
