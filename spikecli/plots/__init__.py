"""From a stored result to a figure."""
