"""What every other layer shares: records, batches, the feature cache, files and errors."""
