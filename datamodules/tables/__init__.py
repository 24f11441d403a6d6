"""The DataModules for the user's own tables, and their splitting."""
