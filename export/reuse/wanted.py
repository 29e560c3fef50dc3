"""Which signatures a conversion is to have."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from estimator_base.errors import ExportError, listing, suggest
from export.graphs.nodes import (
    ancestors,
    by_name,
    op_types,
)
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, Tensor
from export.reuse.likely_tensors import likely_tensors
from export.sources.source import Source

# Ops that give a training graph its rows.
_INPUT_OPS = ("Placeholder", "IteratorGetNext", "QueueDequeue", "ResourceCountUpTo")


def wanted_signatures(
    source: Source, feeds: Mapping[str, str], fetches: Mapping[str, str], default: str | None
) -> dict[str, Signature]:
    """The source's own signatures, with a `serving_default` from the names or from one of them."""
    signatures = dict(source.signatures)
    if default and default not in signatures:
        raise ExportError(f"There is no signature {default!r}. {suggest(default, signatures)}")
    only = next(iter(signatures)) if len(signatures) == 1 else DEFAULT_SIGNATURE
    base = signatures.get(default or only)
    if not base and not fetches:
        if signatures:
            raise ExportError(
                f"Say which signature becomes {DEFAULT_SIGNATURE} with --signature: "
                f"{listing(signatures)}."
            )
        raise ExportError(
            f"{source.path} has no signatures. Name its tensors with --feeds=KEY=TENSOR:0 and "
            f"--fetches=KEY=TENSOR:0. These are likely:\n{likely_tensors(source)}"
        )
    base = base or Signature("predict", {}, {})
    outputs = {key: source.tensor(name) for key, name in fetches.items()} or base.outputs
    inputs = {key: source.tensor(name) for key, name in feeds.items()} or base.inputs
    nodes = by_name(source.graph.graph_def)
    if not inputs:
        needed = ancestors(nodes, (tensor.name for tensor in outputs.values()), source.assets)
        inputs = {
            name: source.tensor(name) for name in sorted(needed) if nodes[name].op == "Placeholder"
        }
    method = "predict" if feeds or fetches else base.method
    signatures = {DEFAULT_SIGNATURE: Signature(method, inputs, outputs)} | {
        name: each for name, each in signatures.items() if name != DEFAULT_SIGNATURE
    }
    for name, signature in signatures.items():
        _check_self_contained(source, nodes, name, signature)
    return signatures


def with_any_batch_size(signature: Signature) -> Signature:
    """A training graph often fixes its batch size, though its ops may not depend on it."""
    sizes = {tensor.shape[0] for tensor in signature.inputs.values() if tensor.shape}

    def freed(tensor: Tensor) -> Tensor:
        if tensor.shape and sizes == {tensor.shape[0]}:
            return dataclasses.replace(tensor, shape=(None, *tensor.shape[1:]))
        return tensor

    return signature.map(freed)


def _check_self_contained(
    source: Source, nodes: dict[str, Any], name: str, signature: Signature
) -> None:
    if any(
        t.dtype == "composite" for t in (*signature.inputs.values(), *signature.outputs.values())
    ):
        raise ExportError(
            f"The signature {name} has a sparse or ragged tensor, which cannot be served. "
            "Export it with dense ones."
        )
    needed = signature.ops_behind(nodes, source.assets)
    unfed = [
        n
        for n in sorted(needed)
        if nodes[n].op.startswith(_INPUT_OPS) and nodes[n].op != "PlaceholderWithDefault"
    ]
    if unfed:
        raise ExportError(
            f"The outputs of {name} also depend on {listing(unfed)}. Add what they read there to "
            f"--feeds. These are likely:\n{likely_tensors(source)}"
        )
    if any("PyFunc" in each for each in op_types(source.graph.graph_def, needed)):
        raise ExportError(
            f"The outputs of {name} call Python, which no other process can. "
            "Feed what comes after that."
        )
