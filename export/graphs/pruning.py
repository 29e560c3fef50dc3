"""Cuts a saved graph down to what some tensors need."""

from collections.abc import Iterable, Iterator
from typing import Any

from export.graphs.meta_graph import (
    KEYS,
    VARIABLE_COLLECTIONS,
    messages_in,
    set_messages,
    variable_parts,
)
from export.graphs.nodes import VARIABLE_OPS, ancestors, by_name, called_functions, op_name
from export.graphs.private import MetaGraphDef

_CONTEXTS = (KEYS.COND_CONTEXT, KEYS.WHILE_CONTEXT)


def prune(graph: MetaGraphDef, roots: Iterable[str]) -> None:
    """Keeps the roots and what they need, and of each collection what then remains."""
    nodes = by_name(graph.graph_def)
    kept = ancestors(nodes, roots)
    # A v1 loop or branch that stays must keep its pivots, to be loaded and differentiated.
    for key in _CONTEXTS:
        for context in _with_nested(messages_in(graph, key)):
            if op_name(getattr(context, "pred_name", context.pivot_name)) in kept:
                kept |= ancestors(nodes, _pivots(context))

    survivors = [node for node in graph.graph_def.node if node.name in kept]
    for node in survivors:
        if "_class" in node.attr:
            places = node.attr["_class"].list.s
            places[:] = [place for place in places if place[5:].decode() in kept]
    pruned = type(graph.graph_def)(node=survivors, versions=graph.graph_def.versions)
    pruned.library.function.extend(called_functions(graph.graph_def, survivors))
    graph.graph_def.CopyFrom(pruned)

    def stays(reference: str) -> bool:
        return op_name(reference) in kept

    for key, collection in list(graph.collection_def.items()):
        if collection.HasField("node_list"):
            collection.node_list.value[:] = list(filter(stays, collection.node_list.value))
            if not collection.node_list.value:
                del graph.collection_def[key]
    for key in VARIABLE_COLLECTIONS:
        whole = [v for v in messages_in(graph, key) if all(map(stays, variable_parts(v)))]
        set_messages(graph, key, whole)
    for key in _CONTEXTS:
        set_messages(graph, key, [c for c in messages_in(graph, key) if _trim(c, stays)])


def needed_init_ops(graph_def: Any, steps: Iterable[str], needed: set[str]) -> list[str]:
    """Of the ops that set a graph up, returns those that fill a needed table or variable."""
    nodes = by_name(graph_def)
    holders = {
        step: {n for n in ancestors(nodes, [step]) if _holds_state(nodes[n])}
        for step in _leaves(nodes, steps)
    }
    chosen: list[str] = []
    wanted = set(needed)
    # A table may be filled from a variable that another step fills.
    while more := [step for step in holders if step not in chosen and holders[step] & wanted]:
        chosen += more
        wanted = wanted.union(*(holders[step] for step in more))
    return chosen


def is_table(node: Any) -> bool:
    return "HashTable" in node.op


def _holds_state(node: Any) -> bool:
    return (
        node.op in VARIABLE_OPS
        or is_table(node)
        or "ResourceHandle" in node.op
        or node.op.endswith("HandleOp")
    )


def _leaves(nodes: dict[str, Any], steps: Iterable[str]) -> Iterator[str]:
    for name in map(op_name, steps):
        if name in nodes:
            yield from _leaves(nodes, nodes[name].input) if nodes[name].op == "NoOp" else [name]


def _with_nested(contexts: Iterable[Any]) -> Iterator[Any]:
    for context in contexts:
        yield context
        yield from _with_nested(getattr(n, n.WhichOneof("ctxt")) for n in context.nested_contexts)


def _pivots(context: Any) -> list[str]:
    fields = ("pred", "pivot", "pivot_for_pred", "pivot_for_body", "maximum_iterations")
    return [name for field in fields if (name := getattr(context, f"{field}_name", ""))]


def _trim(context: Any, stays: Any) -> bool:
    """Returns whether the context is still there."""
    values = context.values_def
    lists = [values.values, *(getattr(context, f"loop_{x}_names", []) for x in ("enter", "exit"))]
    for names in lists:
        names[:] = list(filter(stays, names))
    for outer, inner in list(values.external_values.items()):
        if not (stays(outer) and stays(inner)):
            del values.external_values[outer]
    for nested in list(context.nested_contexts):
        if not _trim(getattr(nested, nested.WhichOneof("ctxt")), stays):
            context.nested_contexts.remove(nested)
    return all(map(stays, _pivots(context)))
