"""Starts a run from another's weights, each of which follows what it stands for."""

from trainer.warm_start.source import NothingToLoad
from trainer.warm_start.start import WarmStart

__all__ = ["NothingToLoad", "WarmStart"]
