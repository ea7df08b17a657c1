"""The default learner: fit a hidden-state model, and plan in it."""
