"""Models, policies, experience and the other values that every layer shares."""
