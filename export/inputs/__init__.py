"""Inputs for a signature: serialized Examples, rows from files, and synthetic values."""
