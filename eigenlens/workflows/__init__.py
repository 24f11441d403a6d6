"""What the commands do: train and evaluate, run a table, audit a training set."""
