"""From the core's records to named values and remarks."""
