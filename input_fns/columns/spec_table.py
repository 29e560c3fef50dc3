"""An inferred spec, laid out for the user to check."""

from collections.abc import Mapping

from estimator_base.display import format_table
from estimator_base.errors import listing
from input_fns.columns.profile import Profile
from input_fns.features import Feature, Spec

_MOST_LINES = 60


def spec_table(spec: Spec, profiles: Mapping[str, Profile], rows: int) -> str:
    assert spec.label is not None
    columns = [(name, feature.used_as, feature) for name, feature in spec.features.items()]
    label = (str(spec.label_name), f"label: {spec.label.used_as}", spec.label)
    lines: list[tuple[object, ...]] = [("column", "kind", "sent as", "missing", "learned")]
    for name, kind, feature in [*columns[:_MOST_LINES], label]:
        profile = profiles[name]
        count = rows - profile.rows_with_value
        if feature.dtype == "string":  # Where "?" or "none" is a value like any other.
            count -= profile.counts["mark"]
        missing = "" if feature.shape else f"{count:,}"
        sent = "" if feature is spec.label else feature
        lines.append((repr(name)[1:-1][:40], kind, sent, missing, _learned(feature)))
    more = len(columns) - _MOST_LINES
    rest = f"\n  and {more:,} more, which run.json lists" if more > 0 else ""
    return f"The spec, from {rows:,} training rows:\n{format_table(lines, indent='  ')}{rest}"


def _learned(feature: Feature) -> str:
    if feature.image_shape:
        return "{} high, {} wide, {} channel(s)".format(*feature.image_shape)
    limit = f"; reads the first {feature.length}" if feature.length else ""
    if feature.vocabulary:
        examples = listing((repr(word[:20]) for word in feature.vocabulary), limit=2)
        return f"{feature.unit or 'values'}: {examples}{limit}"
    if feature.hash_buckets:
        return f"hashed into {feature.hash_buckets:,}{limit}"
    if feature.date_order:
        return f"calendar features; order {feature.date_order}"
    if isinstance(feature.mean, float | int):
        return f"mean {feature.mean:.6g}, deviation {feature.deviation:.6g}"
    return "a mean and deviation for each element" if feature.mean else ""
