"""Learning an encoder: which columns matter, and how finely to read them."""
