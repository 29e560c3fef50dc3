"""Defaults that follow from the size of the data."""

from collections.abc import Callable


def epochs(count: int, *, at_least: int, at_most: int) -> Callable[[int], int]:
    """Returns a `train_steps` rule: so many epochs within bounds in steps, but never under one."""
    return lambda steps: max(min(max(count * steps, at_least), at_most), steps)


def batches_of(*, at_least: int, at_most: int) -> Callable[[int], int]:
    """Returns a `batch_size` rule: the power of two that makes an epoch 100 to 200 steps."""
    return lambda rows: min(max(2 ** (rows // 200).bit_length(), at_least), at_most)
