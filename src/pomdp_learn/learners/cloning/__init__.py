"""A controller that imitates the behaviour policy, and plans kept to what it tried."""
