"""What experience can vouch for: its support, a policy's value, and safe improvement."""
