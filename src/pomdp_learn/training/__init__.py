"""Learners put to work: runs, live agents, fits to logs and studies."""
