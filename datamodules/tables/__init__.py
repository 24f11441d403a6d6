"""The user's own tables: reading them as they come, and splitting them."""
