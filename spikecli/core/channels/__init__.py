"""Channels: how each entry of a signal is observed."""
