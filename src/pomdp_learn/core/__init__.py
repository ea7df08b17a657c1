"""Errors, limits, estimates, and saved files with their migrations."""
