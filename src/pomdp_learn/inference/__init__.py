"""The hidden-state model: its messages, EM, the search for its structure, and an ensemble."""
