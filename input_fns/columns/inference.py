"""Drafts a spec from the columns' profiles. `statistics` then fills in the numbers."""

import math
from collections import Counter

from estimator_base.errors import DataError, listing
from input_fns.columns.kinds import (
    date_order,
    feature_kind,
    fix,
    image_shape,
    is_code,
    is_day_count,
    is_id,
    label_kind,
)
from input_fns.columns.labels import class_label
from input_fns.columns.profile import Profile
from input_fns.columns.roles import Roles
from input_fns.features import Feature, Spec

_CATEGORY_BUCKETS = 2**15
_TEXT_BUCKETS = 2**15
_MOST_TOKENS = 512
_NO_LABEL = ("na", "n/a", "?", "null", "nan")
_PIXEL_RANGES = ((0, 1), (-0.5, 0.5), (-1, 1), (0, 255))


def draft_spec(
    profiles: dict[str, Profile], roles: Roles, wanted_label: str | None, notes: list[str]
) -> Spec:
    """`wanted_label` is the kind of label that the model needs, if it cannot take any."""
    label = _label(profiles[roles.label], roles.declared_kind(roles.label) or wanted_label)
    candidates = {name: profiles[name] for name in sorted(profiles) if name != roles.label}
    kinds = {roles.weight: "weight", roles.key: "key"}
    empty = [
        name
        for name, profile in candidates.items()
        if not (profile.rows_with_value or name in kinds or name in roles.declared)
    ]
    inferred = {
        name: feature_kind(profile)
        for name, profile in candidates.items()
        if name not in kinds and name not in empty and not roles.declared_kind(name)
    }
    if label.kind == "text":
        inferred = {n: "text" if kind == "category" else kind for n, kind in inferred.items()}
    ids = [
        n for n, kind in inferred.items() if n not in roles.declared and is_id(candidates[n], kind)
    ]
    if len(ids) + len(empty) + len(kinds.keys() - {None}) == len(candidates):
        # With nothing else to learn from, these are more likely the data than its IDs.
        inferred |= {name: "text" for name in ids if inferred[name] == "category"}
        ids = []
    for name in (name for name in inferred if is_day_count(candidates[name])):
        notes.append(f"{name} is read as a number. If it holds dates, write them as 2024-01-31.")
    if marks := [name for name in label.vocabulary or () if name.lower() in _NO_LABEL]:
        notes.append(f"{marks[0]!r} is taken as a class. If it means no label, delete those rows.")
    if empty:
        notes.append(f"Left out as empty: {listing(empty)}.")
    if ids:
        keep = fix(ids[0], f'"{inferred[ids[0]]}"')
        notes.append(
            f"Left out as IDs: {listing(ids)}. Pass one through with --key, or use {keep}."
        )

    features = {}
    for name, profile in candidates.items():
        if name not in empty and name not in ids:
            kind = kinds.get(name) or roles.declared_kind(name) or inferred[name]
            features[name] = roles.override(name, _feature(profile, kind, roles))
    spec = Spec(features, roles.override(roles.label, label), roles.label)
    if len(spec.of_kind("key", "weight")) == len(features):
        raise DataError(
            f"There is no column to predict {roles.label!r} from. Check the data and --exclude."
        )
    return spec


def _label(profile: Profile, kind: str | None) -> Feature:
    if max(profile.lengths, default=1) > 1 or profile.counts["bytes"]:
        raise DataError(f"The label {profile.name!r} must be one number or text for each row.")
    kind = kind or label_kind(profile)
    if kind == "category":
        return class_label(profile)
    return Feature("string", kind="text") if kind == "text" else Feature("float32", kind="number")


def _feature(profile: Profile, kind: str, roles: Roles) -> Feature:
    longest = max(profile.lengths, default=1)
    keeps_integers = profile.keeps_type and profile.number_type == "int64"
    if kind == "image":
        return _image(profile, roles, keeps_integers)
    if kind == "key":
        is_integer = profile.is_whole and not (profile.counts["word"] or profile.counts["code"])
        is_exact = max(-profile.lowest, profile.highest) < 2**53 or profile.number_type == "int64"
        return Feature("int64" if is_integer and is_exact else "string", kind=kind)
    if kind == "date":
        order = roles.declared.get(profile.name, {}).get("date_order") or date_order(profile)
        return Feature("string", kind=kind, date_order=order)
    if kind == "text":
        length = min(_MOST_TOKENS, profile.most_tokens + 8)
        return Feature("string", kind=kind, hash_buckets=_TEXT_BUCKETS, length=length)
    if kind == "category":
        is_list = longest > 1
        is_integer = keeps_integers or bool(is_list and profile.number_type and profile.is_whole)
        is_hashed = "hash_buckets" in roles.declared.get(profile.name, {})
        vocabulary = not is_hashed and profile.values and sorted(profile.values)
        return Feature(
            "int64" if is_integer else "string",
            [None] if is_list else [],
            kind=kind,
            default=-1 if is_integer else None,
            vocabulary=vocabulary or None,
            hash_buckets=None if vocabulary else _CATEGORY_BUCKETS,
            is_code=(not vocabulary and is_code(profile)) or None,
            length=min(longest, _MOST_TOKENS) if is_list else None,
        )
    shape = [None] if len(profile.lengths) > 1 else profile.shape or [longest] * (longest > 1)
    if keeps_integers and None not in shape:
        # An integer cannot be NaN, so a missing one takes the commonest value.
        common = [int(text) for text, _ in (profile.values or Counter()).most_common(2) if text]
        return Feature("int64", shape, kind=kind, default=next(iter(common), 0))
    return Feature("float32", shape, kind=kind)


def _image(profile: Profile, roles: Roles, keeps_integers: bool) -> Feature:
    declared = roles.declared.get(profile.name, {})
    wanted = declared.get("image_shape")
    if profile.pictures.sizes:
        size = wanted or declared.get("shape") or profile.pictures.shape()
        return Feature(
            "uint8", size, kind="image", image_shape=size, pixel_range=(0, 255), is_encoded=True
        )
    shape = profile.shape or tuple(profile.lengths)
    size = wanted or image_shape(profile)
    if (
        not size
        or len(size) != 3
        or len(profile.lengths) != 1
        or math.prod(size) != math.prod(shape)
    ):
        declaration = fix(profile.name, '{"image_shape": [28, 28, 1]}')
        raise DataError(
            f"The column {profile.name!r} needs a height, width and channels that fit its number "
            f"of values to be an image, as in {declaration}."
        )
    if len(shape) == 3 and tuple(size) != shape:
        raise DataError(
            f"The column {profile.name!r} has the shape {list(shape)}. "
            "Transpose it to height, width, channels."
        )
    fitting = (r for r in _PIXEL_RANGES if r[0] <= profile.lowest and profile.highest <= r[1])
    pixel_range = next(fitting, None)
    dtype = "int64" if keeps_integers else "float32"
    if profile.number_type == "uint8":
        dtype, pixel_range = "uint8", (0, 255)
    return Feature(dtype, shape, kind="image", image_shape=size, pixel_range=pixel_range)
