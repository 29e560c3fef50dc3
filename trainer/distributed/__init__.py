"""Training on several devices or tasks, and what keeps the tasks of a cluster together."""
