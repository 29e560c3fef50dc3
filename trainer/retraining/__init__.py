"""Scheduled retraining: the job, its data, the gate and the history."""
