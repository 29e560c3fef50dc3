"""A run's folder: its metadata, its checkpoints, and what may be resumed in it."""
