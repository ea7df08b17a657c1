"""A policy's value by solving, by simulation or from a log."""
