"""Mathematics only: no files, no printing, no settings objects."""
