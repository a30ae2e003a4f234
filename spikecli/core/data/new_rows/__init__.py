"""What a fit does to rows that it has not seen."""
