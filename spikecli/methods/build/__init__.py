"""From settings to the core's objects, with the checks that span several settings."""
