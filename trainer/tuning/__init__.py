"""A search for a model's best params."""
