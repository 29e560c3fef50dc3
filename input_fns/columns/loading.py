"""From `--data` and `--eval_data` to a spec and its rows, for one mode."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from estimator_base.errors import ConfigError, DataError
from estimator_base.progress import Progress, notify
from input_fns.arrays import Arrays
from input_fns.chunks import Chunks
from input_fns.columns.conversion import no_column, one_for_each_row, to_array
from input_fns.columns.inference import draft_spec
from input_fns.columns.labels import ClassIds, missing_label
from input_fns.columns.new_categories import NewCategories
from input_fns.columns.scanning import Scan, Side, scan
from input_fns.columns.spec_table import spec_table
from input_fns.columns.statistics import Numbers, Tokens
from input_fns.features import Feature, Spec
from input_fns.lineage import Lineage
from input_fns.readers.choosing import read_all
from input_fns.readers.rows import Reading, Rows
from input_fns.spool import Spool

_SCAN = "the scan of --data"


def load(reader: str, mode: str, params: Mapping[str, Any]) -> Chunks:
    """The call for training infers the spec, unless `params` has one. Evaluation is given it."""
    if not params["data"] and not (mode != "train" and params["eval_data"]):
        raise ConfigError("Name the data to train on with --data=PATH.")
    spec, is_split = params["spec"], not params["eval_data"]
    reading = Reading(params["columns"])

    def read(paths: Any) -> Scan:
        known = [*spec.features, spec.label_name] if spec else []
        return scan(read_all(paths, reading, reader, known), params, split=is_split)

    if mode == "train":
        found = read(params["data"])
        params["shared"][_SCAN] = found
        if not found.kept.rows:
            raise _too_few_rows()
        if spec:
            return _converted(found.kept, spec, reading.notes, for_training=True)
        return _inferred(found, params, reading.notes)
    if not is_split:
        new = NewCategories(spec)
        chunks = _converted(read(params["eval_data"]).kept, spec, reading.notes, on_part=new.add)
        return dataclasses.replace(chunks, notes=[*chunks.notes, *new.notes()])
    found = params["shared"].pop(_SCAN, None) or read(params["data"])
    side = found.held_out
    if not side.rows:
        raise _too_few_rows()
    reading.notes.append(
        f"Evaluated on {side.rows:,} rows, a fifth of --data that is never trained on."
    )
    chunks = _converted(side, spec, reading.notes, is_split=True)
    return dataclasses.replace(chunks, split_by=sorted(found.split_by))


def _with_classes(spec: Spec, earlier: Sequence[str]) -> Spec:
    label = spec.label
    if not (label and label.classes and set(earlier) & set(label.vocabulary or ())):
        return spec
    names = list(dict.fromkeys([*earlier, *(label.vocabulary or ())]))
    label = dataclasses.replace(label, vocabulary=names, classes=len(names))
    return dataclasses.replace(spec, label=label)


def _hashing_codes_like(earlier: Spec | None, spec: Spec) -> Spec:
    """Otherwise a code would fall in another bucket than the one that was trained for it."""
    features = dict(spec.features)
    for name, before in earlier.of_kind("category").items() if earlier else ():
        if before.hash_buckets and name in spec.of_kind("category") and features[name].hash_buckets:
            features[name] = dataclasses.replace(features[name], is_code=before.is_code)
    return dataclasses.replace(spec, features=features)


def _too_few_rows() -> DataError:
    return DataError(
        "There are too few distinct rows to hold some out. Add rows, or give --eval_data."
    )


def _inferred(found: Scan, params: Mapping[str, Any], notes: list[str]) -> Chunks:
    roles = found.roles
    draft = draft_spec(found.profiles, roles, params["label_kind"], notes)
    lineage = Lineage.among(params)
    draft = _hashing_codes_like(lineage.spec, _with_classes(draft, lineage.classes))
    assert draft.label is not None
    columns = {**draft.features, roles.label: draft.label}
    measures: dict[str, Numbers | Tokens] = {}
    for name, feature in columns.items():
        if feature.kind in ("number", "date", "image", "weight"):
            measures[name] = Numbers(feature)
        elif feature.kind == "text" and (draft.label.kind == "text" or feature.unit):
            declared_length = roles.declared.get(name, {}).get("length")
            measures[name] = Tokens(name, dataclasses.replace(feature, length=declared_length))

    def measure(part: Arrays) -> None:
        for name, each in measures.items():
            each.add(part.features.get(name, part.labels))  # type: ignore[arg-type]

    chunks = _converted(found.kept, draft, notes, for_training=True, on_part=measure)
    columns |= {name: roles.override(name, each.finished()) for name, each in measures.items()}
    label = dataclasses.replace(columns.pop(roles.label), boundaries=None)
    if label.vocabulary and label.kind == "category":
        label = dataclasses.replace(label, classes=len(label.vocabulary))
    split = tuple(sorted(found.split_by)), found.split.never_parts_copies
    spec = Spec(columns, label, roles.label, found.kept.rows, *split)
    for name, each in columns.items():
        spread = found.profiles[name].highest - found.profiles[name].lowest
        if isinstance(each.mean, float) and 0 < spread < abs(each.mean) / 2**17:
            notes.append(f"The values of {name} are too close for float32. Subtract a constant.")
    notify(spec_table(spec, found.profiles, found.kept.rows))
    return dataclasses.replace(chunks, spec=spec)


def _converted(
    side: Side,
    spec: Spec,
    notes: list[str],
    *,
    for_training: bool = False,
    is_split: bool = False,
    on_part: Callable[[Arrays], None] = lambda part: None,
) -> Chunks:
    assert spec.label is not None
    assert spec.label_name is not None
    _check_columns(side, spec, is_split)
    class_ids = ClassIds(spec.label_name, spec.label)
    parts: Spool[Arrays] = Spool()
    done, sources = 0, []
    with Progress("convert", unit="rows", total=side.rows, only_if_slow=True) as progress:
        for rows in side.chunks:
            features = {
                name: to_array(rows, name, feature, side.longest[name])
                for name, feature in spec.features.items()
            }
            if spec.label.kind == "category":
                labels = class_ids(rows, one_for_each_row(rows, spec.label_name))
                is_known = labels >= 0
            else:
                labels = _filled_labels(rows, spec.label_name, spec.label)
                is_known = np.ones(len(rows), bool)
            if is_known.any():
                part = Arrays(features, labels)[slice(None) if is_known.all() else is_known]
                on_part(part)
                parts.append(part)
                sources += rows.pieces_among(is_known)
            progress.update(done := done + len(rows))
    if unseen := class_ids.unseen.total():
        notes.append(
            class_ids.judge_unseen(side.rows, for_training=for_training, is_split=is_split)
        )
    return Chunks(
        parts=parts,
        rows=side.rows - unseen,
        spec=spec,
        fingerprint=side.digest.hexdigest(),
        missed_share=unseen / side.rows,
        notes=notes,
        sources=sources,
    )


def _filled_labels(rows: Rows, name: str, label: Feature) -> np.ndarray[Any, Any]:
    labels = to_array(rows, name, label)
    if (is_missing := labels == "" if label.dtype == "string" else np.isnan(labels)).any():
        raise missing_label(rows, name, int(is_missing.argmax()))
    return labels


def _check_columns(side: Side, spec: Spec, is_split: bool) -> None:
    for name in () if is_split else [*spec.features, spec.label_name]:
        if name not in side.columns:
            raise no_column(side.chunks[0].source, str(name))
    for name, longest in side.longest.items():
        if name in spec.features and side.rows * longest > 50 * side.cells[name] + 2**25:
            raise DataError(
                f"The longest list in the column {name!r} has {longest:,} items, over 50 times the "
                "average, and every row is padded to it. Shorten it, or --exclude the column."
            )
