"""From records to checked data and batches."""
