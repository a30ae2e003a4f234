"""A matrix of the user's: its noise, its components, and its cleaned form."""
