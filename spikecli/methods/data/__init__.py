"""Every command on the user's matrix: from settings to the library, and from records to values."""
