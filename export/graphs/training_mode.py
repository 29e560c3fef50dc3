"""Signs that a graph was built for training, and would give wrong answers if it were served."""

import re
from collections.abc import Collection
from typing import Any

from export.graphs.nodes import called_functions, op_name, op_types

# Behind one of these, what is only for training may well be off.
_SWITCHES = {"Switch", "If", "StatelessIf", "PlaceholderWithDefault"}
_AVERAGING = {"Squeeze", "Reshape", "Identity", "Cast", "Sub", "Mul", "Add", "AddV2"}
_STORING = {"Assign", "AssignSub", "AssignVariableOp", "AssignSubVariableOp"}
_BATCH_NORM_NAME = r"(?i)batch_?norm[^/]*/(moments/mean|FusedBatchNorm)[^/]*$"


def is_random(graph_def: Any, ops: Collection[str], *, may_be_off: bool = False) -> bool:
    types = op_types(graph_def, ops)
    return any("Random" in each for each in types) and (may_be_off or not types & _SWITCHES)


def batch_statistics(
    graph_def: Any, ops: Collection[str], *, may_be_off: bool = False
) -> list[str]:
    """Returns those of the ops, or in their functions, that normalise by the batch's own mean."""
    has_branches = op_types(graph_def, ops) & {"Switch", "If", "StatelessIf"}
    trust_names = may_be_off or not has_branches
    found = [name for name in _batch_means(graph_def.node, trust_names=trust_names) if name in ops]
    callers = (node for node in graph_def.node if node.name in ops)
    for function in called_functions(graph_def, callers) if trust_names else ():
        found += _batch_means(function.node_def, trust_names=True)
    return found


def _batch_means(nodes: Collection[Any], *, trust_names: bool) -> list[str]:
    """Layer normalisation uses the same ops, but keeps no moving average of what they give.

    A frozen graph has lost its averaging, so there only the layer's name tells.
    """
    averaging = {node.name: node for node in nodes if node.op in _AVERAGING}
    averaged: set[str] = set()
    pending = [node.input[1] for node in nodes if node.op in _STORING]
    while pending:
        reference = pending.pop()
        if not reference.startswith("^") and (name := op_name(reference)) not in averaged:
            averaged.add(name)
            pending += averaging[name].input if name in averaging else ()
    return [
        node.name
        for node in nodes
        if _takes_a_mean(node)
        and (node.name in averaged or (trust_names and re.search(_BATCH_NORM_NAME, node.name)))
    ]


def _takes_a_mean(node: Any) -> bool:
    if node.op.startswith("FusedBatchNorm"):
        # True is the default, which a saved graph may leave out.
        return "is_training" not in node.attr or node.attr["is_training"].b
    return node.op == "Mean"
