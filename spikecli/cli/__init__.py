"""The Typer application: flags, tables, progress and exit codes."""
