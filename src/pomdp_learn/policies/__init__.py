"""Controllers, belief policies, and the actors that run them."""
