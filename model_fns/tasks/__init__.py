"""One `Task` for each kind of label, and how to tell which applies."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from input_fns import Feature
from model_fns.tasks.base import Shape, Task
from model_fns.tasks.classification import BINARY, MULTICLASS
from model_fns.tasks.regression import REGRESSION
from model_fns.tasks.sequence import SEQUENCE

_TASKS = (BINARY, MULTICLASS, REGRESSION, SEQUENCE)


def task_of_label(label: Feature) -> Task:
    if label.classes:
        return BINARY if label.classes == 2 else MULTICLASS
    return SEQUENCE if label.dtype == "string" else REGRESSION


def task_of_outputs(shapes: Mapping[str, Shape], labels: Any, label: Feature | None) -> Task | None:
    """Goes by an export's output shapes and a batch of labels. None if they suit no task."""
    if not isinstance(labels, np.ndarray) or labels.shape[1:] not in ((), (1,)):
        return None
    return next((t for t in _TASKS if t.fits(labels, shapes.get(t.output, ()), label)), None)
