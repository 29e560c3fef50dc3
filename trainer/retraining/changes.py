"""How today's data and signatures differ from those of the served version."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_base.display import format_number
from estimator_base.errors import listing
from export.graphs.signatures import Signature
from input_fns import Feature, Spec
from trainer.metrics.rows import Rows, class_names

# Drift is reported from these sizes, and only beyond so many standard errors.
_DEVIATIONS, _SHARE, _ERRORS = 0.25, 0.1, 4


def column_changes(before: Spec, now: Spec) -> Iterator[str]:
    for name, feature in before.features.items():
        if name not in now.features:
            yield f"the column {name!r} is missing, empty or left out"
        elif _type(feature) != _type(now.features[name]):
            yield f"the column {name!r} was {_type(feature)} and is now {_type(now.features[name])}"
    for name in sorted(now.features.keys() - before.features.keys()):
        if not now.features[name].optional:
            yield f"the column {name!r} is new, and today's clients do not send it"
    if before.label_name != now.label_name:
        yield f"the label was {before.label_name!r} and is now {now.label_name!r}"
    elif before.label and now.label and _type(before.label) != _type(now.label):
        yield f"the label was {_type(before.label)} and is now {_type(now.label)}"
    elif class_names(before) != class_names(now):
        was, are = (listing(map(repr, class_names(spec))) for spec in (before, now))
        yield f"the classes were {was} and are now {are}"


def signature_changes(
    before: Mapping[str, Signature], now: Mapping[str, Signature]
) -> Iterator[str]:
    """Yields what would fail a request that works today, or change the form of its reply."""
    for name, was in before.items():
        if name not in now or now[name].method != was.method:
            yield f"the signature {name} is gone"
            continue
        for key in sorted(now[name].inputs.keys() - was.inputs.keys()):
            yield f"the signature {name} has a new input {key}"
        for side in ("input", "output"):
            found = getattr(now[name], f"{side}s")
            for key, tensor in getattr(was, f"{side}s").items():
                if str(tensor) != (form := str(found.get(key, "gone"))):
                    yield f"the {side} {key} of {name} was {tensor} and is now {form}"


def new_categories(before: Spec, now: Spec) -> Iterator[str]:
    for name, feature in now.of_kind("category").items():
        known = set((name in before.features and before.features[name].vocabulary) or ())
        new = [repr(each) for each in feature.vocabulary or () if each not in known]
        if known and new:
            yield f"New in {name}: {listing(new, 5)}."


def drift(before: Rows, now: Rows) -> Iterator[str]:
    """Compares the columns that have one value for each row, and the label."""
    earlier = _columns(before)
    for name, values in _columns(now).items():
        if name in earlier and earlier[name].dtype.kind == values.dtype.kind:
            shift = _shifted_share if values.dtype.hasobject else _shifted_mean
            if found := shift(earlier[name], values):
                yield f"Drift in {name}: {found}."


def _type(feature: Feature) -> str:
    """A column of strings may be read as categories one day and as text the next."""
    kind = feature.used_as.replace("category", "text" if feature.dtype == "string" else "class")
    order = f", {feature.date_order}" if feature.date_order else ""
    return f"{kind} ({feature}{order})"


def _columns(rows: Rows) -> dict[str, NDArray[Any]]:
    batches = list(rows.batches())
    columns = {
        name: np.concatenate([batch.features[name] for batch in batches])
        for name, feature in rows.spec.of_kind("number", "category").items()
        if not feature.shape and name in batches[0].features
    }
    if isinstance(labels := batches[0].labels, np.ndarray) and labels.ndim == 1:
        labels, names = np.concatenate([batch.labels for batch in batches]), class_names(rows.spec)
        columns["the label"] = np.array(names, object)[labels] if names else labels
    return columns


def _shifted_mean(before: NDArray[Any], now: NDArray[Any]) -> str | None:
    known = [each[np.isfinite(each)].astype(float) for each in (before, now)]
    if min(map(len, known)) > 1:
        error = math.sqrt(sum(each.var() / len(each) for each in known))
        old_mean, mean = (each.mean() for each in known)
        if abs(mean - old_mean) > max(_DEVIATIONS * known[0].std(), _ERRORS * error):
            return f"the mean went from {format_number(old_mean)} to {format_number(mean)}"
    return _shifted_share(*(np.where(np.isnan(each), "", "any number") for each in (before, now)))


def _decoded(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _shifted_share(before: NDArray[Any], now: NDArray[Any]) -> str | None:
    was, are = (Counter(map(_decoded, each.tolist())) for each in (before, now))
    shares = {
        value: (was[value] / len(before), are[value] / len(now)) for value in sorted(was | are)
    }
    value = max(shares, key=lambda value: abs(shares[value][1] - shares[value][0]))
    error = 0.5 * math.sqrt(1 / len(before) + 1 / len(now))
    if abs(shares[value][1] - shares[value][0]) <= max(_SHARE, _ERRORS * error):
        return None
    what = f"{value!r:.60}" if value else "missing values"
    return f"{what} went from {shares[value][0]:.0%} to {shares[value][1]:.0%} of the rows"
