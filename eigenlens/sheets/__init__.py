"""Reading a user's tables as they come, and reviewing and copying them."""
