"""Settings, columns and signatures as tables."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from estimator_base.errors import listing
from trainer.reports.html import Table, setting_text, shown

if TYPE_CHECKING:
    from export.graphs.signatures import Signature
    from input_fns import Feature, Spec

# They say where and how often a run writes, and not what it learns.
_HOUSEKEEPING = ("export_dir", "keep_checkpoints", "summary_every", "stall_seconds")


def settings_table(settings: Mapping[str, Any]) -> Table:
    used = ((name, value) for name, value in _flat(settings).items() if value not in (None, []))
    return Table((), [(name, setting_text(value)) for name, value in used])


def differing_settings(by_run: Mapping[str, Mapping[str, Any]]) -> Table:
    runs = [_flat(settings) for settings in by_run.values()]
    rows = []
    for name in dict.fromkeys(name for run in runs for name in run):
        values = [None if run.get(name) == [] else run.get(name) for run in runs]
        if any(value != values[0] for value in values):
            rows.append([name, *map(setting_text, values)])
    return Table(["setting", *by_run], rows)


def columns_table(spec: "Spec") -> Table:
    rows = [(name, each.used_as, str(each), _known(each)) for name, each in spec.features.items()]
    if spec.label:
        rows.insert(0, (spec.label_name or "label", "label", str(spec.label), _known(spec.label)))
    return Table(["column", "used as", "type", "in training"], rows)


def signature_table(signature: "Signature", most_rows: int = 100) -> Table:
    """The rows are shared out, so that many inputs cannot hide the outputs."""
    rows: list[tuple[str, str, str, str]] = []
    for side, tensors in {"feed": signature.inputs, "fetch": signature.outputs}.items():
        rows += [(side, key, each.name, str(each)) for key, each in tensors.items()][:most_rows]
        if len(tensors) > most_rows:
            rows.append((side, f"and {len(tensors) - most_rows:,} more", "", ""))
    return Table(["", "key", "tensor", "type"], rows, len(rows))


def _flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    flags = {f"--{k}": v for k, v in settings.items() if k not in ("params", *_HOUSEKEEPING)}
    return {"--model": settings["model"], **settings["params"], **flags}


def _known(feature: "Feature") -> str:
    facts = []
    if feature.vocabulary and feature.used_as == "text":
        facts.append(f"{len(feature.vocabulary):,} {feature.unit or 'tokens'}")
    elif feature.vocabulary:
        facts.append(listing(feature.vocabulary, 5))
    elif feature.classes:
        facts.append(f"{feature.classes:,} classes")
    if feature.hash_buckets:
        facts.append(f"hashed into {feature.hash_buckets:,} ids")
    if isinstance(feature.mean, float) and feature.used_as != "date":
        facts.append(f"mean {shown(feature.mean)}, deviation {shown(feature.deviation)}")
    if feature.has_missing:
        facts.append("some missing")
    return "; ".join(facts)
