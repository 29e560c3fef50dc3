"""The rules of `check`: whether TensorFlow Serving will load and run a model."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from estimator_base.errors import ExportError, listing
from export.graphs.meta_graph import SERVE, tag_sets_of
from export.graphs.nodes import VARIABLE_OPS, ancestors, by_name, op_name, op_types
from export.graphs.pruning import is_table
from export.graphs.signatures import DEFAULT_SIGNATURE, Signature, signatures_of
from export.loaders.loaded_graph import LoadedGraph
from export.predictor import Predictor
from export.serving.protocol import BadRequest, fix_for_values, method_problem, shape_problems
from export.serving.rest_requests import ROWS, check_has_rows, parse_request
from export.serving.warm_up import WARM_UP_FILE, warm_up

_CONVERT = "python -m export convert"


@dataclasses.dataclass(frozen=True)
class Finding:
    # A short, fixed name for this kind of finding.
    rule: str
    problem: str
    fix: str
    # False for what only some servers or clients stumble on.
    is_fault: bool = True


def lint_saved_model(folder: Path, request: bytes | None) -> Iterator[Finding]:
    if not (folder.name.isascii() and folder.name.isdigit()):
        yield Finding(
            "version_folder",
            f"{folder.name} is not a version number, so Serving will not see it.",
            f"Move the model to {folder.name}/1/, and point Serving at {folder.name}.",
        )
    try:
        tag_sets = tag_sets_of(folder)
        if SERVE not in tag_sets:
            found = listing(",".join(tags) for tags in tag_sets)
            yield Finding(
                "tags",
                f"No graph has just the tag serve, only: {found}.",
                f"Use `{_CONVERT}`, or start Serving with --saved_model_tags.",
            )
        source = LoadedGraph.from_saved_model(folder, tag_sets[0])
        yield from lint_graph(source)
        with Predictor(source) as predictor:
            yield from _lint_warm_up(predictor, folder)
            if request is not None:
                yield from _lint_request(predictor, source, request)
    except ExportError as error:
        problem, _, fix = str(error).rpartition(". ")
        yield Finding("load", f"{problem}.", fix)


def lint_graph(source: LoadedGraph) -> Iterator[Finding]:
    graph_def, nodes = source.graph.graph_def, by_name(source.graph.graph_def)
    if python_ops := sorted(each for each in op_types(graph_def, nodes) if "PyFunc" in each):
        yield Finding(
            "python_op",
            f"The graph has {listing(python_ops)}, "
            "which runs only in the Python process that made it.",
            "Replace tf.py_function and tf.numpy_function with TensorFlow ops, and export again.",
        )
    if devices := sorted(
        {
            node.device
            for node in nodes.values()
            if "GPU" in node.device.upper() or "job:" in node.device
        }
    ):
        yield Finding(
            "devices",
            f"Some ops are pinned to {listing(devices, 3)}, which a server may lack.",
            f"`{_CONVERT}` clears them.",
            is_fault=False,
        )
    for path in source.assets.values():
        if not path.exists():
            yield Finding(
                "asset", f"The asset {path.name} is missing.", f"Copy it to {path.parent}."
            )
    declared = signatures_of(source.graph)
    if DEFAULT_SIGNATURE not in declared:
        yield Finding(
            "serving_default",
            f"There is no {DEFAULT_SIGNATURE}, so a request that names no signature fails.",
            f"Add one with `{_CONVERT}`.",
        )

    needed: set[str] = set()
    for name, signature in declared.items():
        ops = signature.ops_behind(nodes, source.assets)
        needed |= ops
        yield from _lint_signature(
            source, name, signature, sorted(n for n in ops if nodes[n].op == "Placeholder")
        )
    init_ops = ancestors(nodes, source.init_ops)
    restored = ancestors(nodes, [source.graph.saver_def.restore_op_name] if source.weights else [])
    if tables := sorted(
        n
        for n in needed - init_ops - restored
        if is_table(nodes[n]) and not nodes[n].op.startswith("Mutable")
    ):
        yield Finding(
            "table",
            f"Nothing fills the table {listing(tables, 3)}.",
            "Export with main_op=tf.compat.v1.tables_initializer().",
        )
    if variables := sorted(n for n in needed - init_ops - restored if nodes[n].op in VARIABLE_OPS):
        yield Finding(
            "variables",
            f"There are no weights for {listing(variables, 3)}.",
            "Copy the whole variables/ folder, or export again from a session that has them.",
        )
    for node in (
        nodes[name]
        for name in sorted(init_ops)
        if nodes[name].op.startswith("InitializeTableFromTextFile")
    ):
        file = nodes[op_name(node.input[1])]
        if file.op == "Const" and f"{file.name}:0" not in source.assets:
            path = file.attr["value"].tensor.string_val[0].decode(errors="replace")
            yield Finding(
                "asset",
                f"A table reads {path}, which is not among the model's assets.",
                "Export with assets_collection=tf.compat.v1.get_collection('asset_filepaths').",
            )


def _lint_signature(
    source: LoadedGraph, name: str, signature: Signature, unfed: list[str]
) -> Iterator[Finding]:
    if unfed:
        yield Finding(
            "unfed_input",
            f"The outputs of {name} depend on {listing(unfed)}, which is not among its inputs.",
            f"Add it with `{_CONVERT} --feeds`, or give it a default.",
        )
    for key, tensor in (*signature.inputs.items(), *signature.outputs.items()):
        if tensor.dtype == "composite":
            yield Finding(
                "sparse",
                f"In {name}, {key} is sparse or ragged, which Predict cannot carry.",
                "Export it as a padded dense tensor, or take Examples.",
            )
            continue
        try:
            real = source.tensor(tensor.name)
        except ExportError:
            yield Finding(
                "missing_tensor",
                f"In {name}, {key} is {tensor.name}, which the graph lacks.",
                "Export again, with a tensor of the saved graph.",
            )
            continue
        if real.dtype != tensor.dtype or not tf.TensorShape(real.shape).is_compatible_with(
            tensor.shape
        ):
            # Serving goes by the declared type in Predict, and never by the declared shape.
            is_fault = real.dtype != tensor.dtype and signature.method == "predict"
            yield Finding(
                "declaration",
                f"In {name}, {key} is declared as {tensor}, but is {real}.",
                f"`{_CONVERT}` corrects it.",
                is_fault,
            )
    for key, tensor in source.signatures[name].outputs.items():
        if tensor.name in signature.fed:
            yield Finding(
                "bare_placeholder",
                f"In {name}, the output {key} is an input itself, "
                "and a tensor cannot be both fed and fetched.",
                "Wrap it in tf.identity, as `convert` does.",
            )
        elif tensor.shape == () and signature.inputs and signature.method == "predict":
            yield Finding(
                "unbatched_output",
                f"In {name}, the output {key} has no batch dimension, so REST's row form fails.",
                "Send 'inputs' rather than 'instances'.",
                is_fault=False,
            )
    if problem := method_problem(source.signatures[name]):
        yield Finding(
            "method",
            f"The {signature.method} signature {name} {problem}.",
            f"Export it so, or as a Predict signature, as `{_CONVERT}` does.",
        )


def _lint_warm_up(predictor: Predictor, folder: Path) -> Iterator[Finding]:
    try:
        warm_up(predictor, folder)
    except ExportError as error:
        yield Finding(
            "warm_up",
            f"The warm-up file would fail the load. {error}",
            f"Mend or delete {WARM_UP_FILE}.",
        )


def _lint_request(predictor: Predictor, source: LoadedGraph, body: bytes) -> Iterator[Finding]:
    try:
        name, form, inputs = parse_request(body, source.signatures)
        if problems := list(shape_problems(inputs, source.signatures[name])):
            raise BadRequest(*problems)
        outputs = predictor(inputs, name)
        if form == ROWS:
            check_has_rows(outputs)
    except BadRequest as error:
        yield from (Finding("request", *problem) for problem in error.problems)
    except ExportError as error:
        yield Finding("request", str(error), fix_for_values(inputs))
