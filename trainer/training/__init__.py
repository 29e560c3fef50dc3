"""The training loop, and the checkpoints and evaluations along the way."""
