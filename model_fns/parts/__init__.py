"""What the built-in models are made of."""
