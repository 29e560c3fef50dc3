"""The commands of `python -m export`, and the work that only they do."""
