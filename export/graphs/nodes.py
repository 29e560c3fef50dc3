"""Looking at and making the nodes of a GraphDef."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")


def op_name(reference: str) -> str:
    """Returns `x` for each of `x`, `x:1` and `^x`."""
    return reference.removeprefix("^").partition(":")[0]


def tensor_name(reference: str) -> str:
    return reference if ":" in reference or reference.startswith("^") else f"{reference}:0"


def by_name(graph_def: Any) -> dict[str, Any]:
    return {node.name: node for node in graph_def.node}


def all_nodes(graph_def: Any) -> list[Any]:
    """Also those within functions."""
    return [
        *graph_def.node,
        *(node for each in graph_def.library.function for node in each.node_def),
    ]


def ancestors(nodes: dict[str, Any], roots: Iterable[str], fed: Collection[str] = ()) -> set[str]:
    """Returns the names of the ops that must run for the roots when the `fed` tensors are given."""
    reached: set[str] = set()
    pending = list(roots)
    while pending:
        reference = pending.pop()
        name = op_name(reference)
        if name not in reached and name in nodes and tensor_name(reference) not in fed:
            reached.add(name)
            pending += nodes[name].input
    return reached


def live_ancestors(ops: Iterable[tf.Operation]) -> set[tf.Operation]:
    """The same for a graph that is being built, whose GraphDef would be a copy of it all."""
    reached = set(pending := list(ops))
    while pending:
        op = pending.pop()
        new = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - reached
        reached |= new
        pending += new
    return reached


def descendants(graph_def: Any, roots: Iterable[str]) -> set[str]:
    consumers: dict[str, list[str]] = {}
    for node in graph_def.node:
        for reference in node.input:
            consumers.setdefault(op_name(reference), []).append(node.name)
    reached: set[str] = set()
    pending = list(roots)
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += consumers.get(name, ())
    return reached


def called_functions(graph_def: Any, callers: Iterable[Any]) -> Iterator[Any]:
    """Yields each function that the nodes call, directly or not."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    pending = list(callers)
    while pending:
        node = pending.pop()
        names = [node.op]
        for attr in node.attr.values():
            names += [attr.func.name, *(function.name for function in attr.list.func)]
        for name in names:
            if function := functions.pop(name, None):
                pending += function.node_def
                yield function


def op_types(graph_def: Any, names: Collection[str]) -> set[str]:
    """Returns the types of the named ops and of those in the functions that they call."""
    nodes = [node for node in graph_def.node if node.name in names]
    inner = (node for function in called_functions(graph_def, nodes) for node in function.node_def)
    return {node.op for node in (*nodes, *inner)}


def add_node(graph_def: Any, name: str, op: str, inputs: Sequence[str] = (), **attrs: Any) -> Any:
    node = graph_def.node.add(name=name, op=op, input=inputs)
    for key, value in attrs.items():
        attr = node.attr[key]
        if isinstance(value, tf.DType):
            attr.type = value.as_datatype_enum
        elif isinstance(value, tf.TensorShape):
            attr.shape.CopyFrom(value.as_proto())
        elif isinstance(value, bool):
            attr.b = value
        elif isinstance(value, list):
            attr.list.type.extend(dtype.as_datatype_enum for dtype in value)
        else:
            attr.tensor.CopyFrom(value)
    return node


def add_text(graph_def: Any, name: str, value: str | list[str]) -> str:
    add_node(graph_def, name, "Const", dtype=tf.string, value=tf.make_tensor_proto(value))
    return name


def interpose(graph_def: Any, tensor: str, name: str, op: str, **attrs: Any) -> None:
    """Makes everything that reads a tensor read a new op, which may itself read that tensor."""
    for node in graph_def.node:
        node.input[:] = [name if tensor_name(each) == tensor else each for each in node.input]
    add_node(graph_def, name, op, [] if op == "Placeholder" else [tensor], **attrs)
