"""Learning from one unbroken stream, with approximate resets."""
