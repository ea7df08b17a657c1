"""The hidden-state model: its messages, EM, and the search for its structure."""
