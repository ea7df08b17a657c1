"""Methods that turn experience into a policy."""
