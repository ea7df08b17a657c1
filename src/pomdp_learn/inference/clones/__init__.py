"""Sparse models, in which each state shows just one observation."""
