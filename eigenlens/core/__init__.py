"""What every other layer shares: records, pictures, the feature cache, files and errors."""
