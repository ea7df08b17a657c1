"""Models, solver policies and logs, in and out of files."""
