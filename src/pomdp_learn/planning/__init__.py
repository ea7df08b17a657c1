"""What can be computed from a model: plans, exact values and small controllers."""
