"""Makes a verified SavedModel, with `key:0` names, of any saved graph."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_base.errors import ExportError, listing, suggest
from export.comparing import difference
from export.graphs.naming import Names
from export.graphs.nodes import (
    add_node,
    ancestors,
    by_name,
    interpose,
    op_name,
    op_types,
    tensor_name,
)
from export.graphs.private import MetaGraphDef
from export.graphs.pruning import needed_set_up
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, Tensor
from export.predictor import Predictor
from export.reuse.likely_tensors import likely_tensors
from export.reuse.piece import Piece
from export.serving_rules.methods import method_problem
from export.sources.source import Source, variable_values

# Gives the inputs to try on one of the source's signatures, the likeliest first.
MakeInputs = Callable[[Signature], Sequence[Mapping[str, Any]]]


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
    outputs = {key: source.tensor(name) for key, name in fetches.items()} or (
        base.outputs if base else {}
    )
    inputs = {key: source.tensor(name) for key, name in feeds.items()} or (
        base.inputs if base else {}
    )
    nodes = by_name(source.graph.graph_def)
    if not inputs:
        needed = ancestors(nodes, (tensor.name for tensor in outputs.values()), source.assets)
        inputs = {
            name: source.tensor(name) for name in sorted(needed) if nodes[name].op == "Placeholder"
        }
    method = base.method if base and not (feeds or fetches) else "predict"
    signatures = {DEFAULT_SIGNATURE: Signature(method, inputs, outputs)} | {
        name: each for name, each in signatures.items() if name != DEFAULT_SIGNATURE
    }
    for name, signature in signatures.items():
        _check_self_contained(source, nodes, name, signature)
    return signatures


def write_converted(
    source: Source, signatures: Mapping[str, Signature], folder: Path, tags: Sequence[str]
) -> None:
    graph = MetaGraphDef()
    graph.CopyFrom(source.graph)
    graph.signature_def.clear()
    nodes = by_name(source.graph.graph_def)
    reached = [each.ops_behind(nodes) for each in signatures.values()]
    names, inner = Names(), Names(nodes)
    renames: dict[str, str] = {}
    # The new tensor for each tensor that is fed, and for each key and tensor that is fetched.
    new: dict[Any, str] = {}

    def named(key: str, on_clash: str) -> str:
        (temporary,) = inner.claim([f"converted/{len(renames)}"]).values()
        renames[temporary] = names.claim([key], on_clash)[key]
        return temporary

    # Classify and Regress last: their key is always "inputs", which says less than another's.
    for name, signature in sorted(signatures.items(), key=lambda item: item[1].method != "predict"):
        for key, tensor in signature.inputs.items():
            if tensor.name not in new:
                # It stays connected if another signature computes it.
                is_computed = any(
                    op_name(tensor.name) in ops and tensor.name not in s.fed
                    for ops, s in zip(reached, signatures.values(), strict=True)
                    if _uses(nodes, ops, s, tensor.name)
                )
                new[tensor.name] = named(key, f"_{name}")
                op = "PlaceholderWithDefault" if is_computed else "Placeholder"
                attrs = {"dtype": tf.as_dtype(tensor.dtype), "shape": tf.TensorShape(tensor.shape)}
                interpose(graph.graph_def, tensor.name, new[tensor.name], op, **attrs)
    for name, signature in signatures.items():
        for key, tensor in signature.outputs.items():
            if (key, tensor.name) not in new:
                new[key, tensor.name] = named(
                    key, "_output" if name == DEFAULT_SIGNATURE else f"_{name}"
                )
                read = [new.get(tensor.name, tensor.name)]
                add_node(
                    graph.graph_def,
                    new[key, tensor.name],
                    "Identity",
                    read,
                    T=tf.as_dtype(tensor.dtype),
                )
        converted = Signature(
            signature.method,
            {
                k: dataclasses.replace(t, name=f"{new[t.name]}:0")
                for k, t in signature.inputs.items()
            },
            {
                k: dataclasses.replace(t, name=f"{new[k, t.name]}:0")
                for k, t in signature.outputs.items()
            },
        )
        if method_problem(converted):
            converted = dataclasses.replace(converted, method="predict")
        graph.signature_def[name].CopyFrom(converted.to_proto())
    for node in graph.graph_def.node:
        node.attr.pop("_output_shapes", None)

    needed = ancestors(by_name(graph.graph_def), renames)
    with source.open_session([]) as session:
        values = variable_values(session, needed & nodes.keys())
    Piece(
        graph, renames, values=values, set_up=source.set_up, assets=source.assets, renames=renames
    ).save(folder, tags)


def verify_converted(
    source: Source,
    signatures: Mapping[str, Signature],
    folder: Path,
    make_inputs: MakeInputs,
    random_outputs: Collection[str],
) -> None:
    """Makes the same calls, in the same order, of the source and of the new model."""
    graph_def, nodes = source.graph.graph_def, by_name(source.graph.graph_def)
    needed = set().union(*(each.ops_behind(nodes) for each in signatures.values()))
    set_up = needed_set_up(graph_def, source.set_up, needed)
    with (
        Predictor(source, signatures, set_up) as old,
        Predictor(Source.of_saved_model(folder)) as new,
    ):
        for name, signature in signatures.items():
            inputs, expected = _first_accepted(old, name, make_inputs(signature))
            got = new(inputs, name)
            for key, tensor in signature.outputs.items():
                types = op_types(graph_def, ancestors(nodes, [tensor.name], signature.fed))
                # Seeded dropout is the same in both. Behind a switch it may well be off.
                is_random = any("Random" in each for each in types) and not types & {
                    "Switch",
                    "If",
                    "StatelessIf",
                    "PlaceholderWithDefault",
                }
                if key not in random_outputs and (is_random or difference(got[key], expected[key])):
                    raise ExportError(
                        f"Not published: the output {key} is random or differs from the source's. "
                        "A training graph with dropout must be exported from its code. If it is "
                        f"meant to be random, use --random_outputs={key}."
                    )


def _first_accepted(
    source: Predictor, name: str, candidates: Sequence[Mapping[str, Any]]
) -> tuple[Mapping[str, Any], dict[str, Any]]:
    """Returns the first inputs that the source accepts, and its outputs."""
    failures = []
    for inputs in candidates:
        try:
            return inputs, source(inputs, name)
        except ExportError as error:
            failures.append(error)
    raise ExportError(
        f"Not published: the source's {name} cannot be tried. {failures[0]} Give real rows with "
        "--data."
    )


def with_any_batch_size(signature: Signature) -> Signature:
    """A training graph often fixes its batch size, though its ops may not depend on it."""
    sizes = {tensor.shape[0] for tensor in signature.inputs.values() if tensor.shape}

    def freed(tensor: Tensor) -> Tensor:
        is_batched = tensor.shape and tensor.shape[0] in sizes and len(sizes) == 1
        return (
            dataclasses.replace(tensor, shape=(None, *(tensor.shape or ())[1:]))
            if is_batched
            else tensor
        )

    return signature.map(freed)


def _uses(nodes: dict[str, Any], ops: set[str], signature: Signature, tensor: str) -> bool:
    read = (each for op in ops for each in nodes[op].input)
    return tensor in (t.name for t in signature.outputs.values()) or any(
        tensor_name(each) == tensor for each in read
    )


def _check_self_contained(
    source: Source, nodes: dict[str, Any], name: str, signature: Signature
) -> None:
    if any(
        t.dtype == "composite"
        for side in (signature.inputs, signature.outputs)
        for t in side.values()
    ):
        raise ExportError(
            f"The signature {name} has a sparse or ragged tensor, which cannot be served. Export "
            "it with dense ones."
        )
    needed = signature.ops_behind(nodes, source.assets)
    sources = ("Placeholder", "IteratorGetNext", "QueueDequeue", "ResourceCountUpTo")
    unfed = [
        n
        for n in sorted(needed)
        if nodes[n].op.startswith(sources) and nodes[n].op != "PlaceholderWithDefault"
    ]
    if unfed:
        raise ExportError(
            f"The outputs of {name} also depend on {listing(unfed)}. Add what they read there to "
            f"--feeds. These are likely:\n{likely_tensors(source)}"
        )
    if any("PyFunc" in each for each in op_types(source.graph.graph_def, needed)):
        raise ExportError(
            f"The outputs of {name} call Python, which no other process can. Feed what comes after "
            "that."
        )
