"""The parts of `rie`."""
