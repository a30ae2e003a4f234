"""The limits of the models as their size grows: state evolution, and its thresholds."""
