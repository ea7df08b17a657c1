"""Compiling and its cache, vector instructions and random streams."""
