"""A POMDP, and its dynamics as a policy meets them."""
