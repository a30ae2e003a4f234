"""From YAML, flags and keywords to validated settings."""
