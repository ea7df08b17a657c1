"""Columns, alphabets, experience and contexts."""
