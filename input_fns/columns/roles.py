"""Which columns the user has named as label, weight and key, left out, or declared."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, Self

from estimator_base.errors import ConfigError, DataError, listing, suggest
from input_fns.features import KINDS, Feature

_USUAL_LABEL_NAMES = ("label", "labels", "target", "class", "y")
_FIELDS = [field.name for field in dataclasses.fields(Feature)]
_IMPLIED_KINDS = {
    "date_order": "date",
    "image_shape": "image",
    "unit": "text",
    "vocabulary": "category",
}


@dataclasses.dataclass(frozen=True)
class Roles:
    label: str
    weight: str | None
    key: str | None
    excluded: frozenset[str]
    # For some columns, fields of `Feature` that take the place of the inferred ones.
    declared: dict[str, dict[str, Any]]

    @classmethod
    def among(cls, columns: Collection[str], source: str, params: Mapping[str, Any]) -> Self:
        def find(name: str | None, flag: str) -> Any:
            return name and _column_named(
                name, columns, f"{source} has no column {name!r} (--{flag}).", params
            )

        label = find(params["label"], "label") or _usual_label(columns)
        weight, key = find(params["weight"], "weight"), find(params["key"], "key")
        excluded = frozenset(find(name, "exclude") for name in params["exclude"])
        picked = [name for name in (label, weight, key) if name]
        if len({*picked, *excluded}) < len(picked) + len(excluded):
            raise ConfigError("--label, --weight, --key and --exclude must name different columns.")
        declared = {
            find(name, "feature_spec"): fields
            for name, fields in _declarations(params["feature_spec"] or {}, label).items()
        }
        return cls(label, weight, key, excluded, declared)

    def declared_kind(self, name: str) -> str | None:
        fields = self.declared.get(name, {})
        implied = [kind for field, kind in _IMPLIED_KINDS.items() if field in fields]
        implied += ["category"] * (fields.get("dtype") == "string")
        return fields.get("kind") or next(iter(implied), None)

    def override(self, name: str, feature: Feature) -> Feature:
        try:
            return dataclasses.replace(feature, **self.declared.get(name, {}))
        except (DataError, TypeError, ValueError) as error:
            raise ConfigError(f"In --feature_spec, for {name!r}: {error}") from None


def _column_named(
    name: str, columns: Collection[str], problem: str, params: Mapping[str, Any]
) -> str:
    matches = [column for column in columns if column.casefold() == name.casefold()]
    if name in columns or len(matches) == 1:
        return name if name in columns else matches[0]
    hint = (
        "" if params["columns"] else " If the file has no header, name its columns with --columns."
    )
    raise DataError(f"{problem} {suggest(name, (column[:40] for column in columns))}{hint}")


def _usual_label(columns: Collection[str]) -> str:
    usual = [column for column in columns if column.lower() in _USUAL_LABEL_NAMES]
    if len(usual) != 1:
        names = listing((repr(column[:40]) for column in columns), limit=40)
        raise ConfigError(f"Name the column to predict with --label. The columns are {names}.")
    return usual[0]


def _declarations(spec: Mapping[str, Any], label: str) -> dict[str, dict[str, Any]]:
    """Takes `{column: kind or fields}`, or a whole spec as `run.json` has it."""
    if "features" in spec and "label_name" in spec:
        spec = {**spec["features"], label: spec.get("label") or {}}
    declared = {}
    for name, value in spec.items():
        fields = {"kind": value} if isinstance(value, str) else value
        fields = fields.to_json() if isinstance(fields, Feature) else fields
        if not isinstance(fields, Mapping):
            raise ConfigError(
                f'In --feature_spec, {name!r} must be a kind such as "category", or an object.'
            )
        for field in fields.keys() - set(_FIELDS):
            raise ConfigError(
                f"In --feature_spec, {name!r} has no {field!r}. {suggest(field, _FIELDS)}"
            )
        if (kind := fields.get("kind")) not in (None, *KINDS):
            raise ConfigError(
                f"In --feature_spec, {kind!r} is no kind. {suggest(str(kind), KINDS)}"
            )
        declared[name] = dict(fields)
    return declared
