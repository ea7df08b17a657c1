"""A user's function of the history, copied as a controller so that a log can judge it."""
