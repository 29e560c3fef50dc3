"""Starts a run from another's weights, each of which follows what it stands for."""

from trainer.warm_start.source import NothingToLoad

__all__ = ["NothingToLoad"]
