"""Session bundles, which TensorFlow Serving loaded before there were SavedModels."""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

from export.graphs.collections import names_in
from export.graphs.private import MetaGraphDef
from export.graphs.saved_model_file import read_message
from export.graphs.signatures import DEFAULT_SIGNATURE
from export.sources.source import Source

BUNDLE_FILE = "export.meta"

# No current package has the bundle's messages. Each field, in the order of its number, is text or
# another message; a list stands for a map.
_MESSAGES: dict[str, dict[str, Any]] = {
    "Binding": {"tensor_name": None},
    "Asset": {"binding": "Binding", "filename": None},
    "Regress": {"inputs": "Binding", "outputs": "Binding"},
    "Classify": {"inputs": "Binding", "classes": "Binding", "scores": "Binding"},
    "NamedBinding": {"key": None, "value": "Binding"},
    "Generic": {"bindings": ["NamedBinding"]},
    "Signature": {"regress": "Regress", "classify": "Classify", "generic": "Generic"},
    "NamedSignature": {"key": None, "value": "Signature"},
    "Signatures": {"default": "Signature", "named": ["NamedSignature"]},
}


def read_session_bundle(folder: Path) -> Source:
    graph = read_message(folder / BUNDLE_FILE, MetaGraphDef, "session bundle")
    types = _message_types()

    def unpacked(key: str, message_type: Any) -> list[Any]:
        items = graph.collection_def.pop(key).any_list.value if key in graph.collection_def else ()
        return [message_type.FromString(item.value) for item in items]

    for graph_def in unpacked("serving_graph", type(graph.graph_def)):
        graph.graph_def.CopyFrom(graph_def)
    for signatures in unpacked("serving_signatures", types["Signatures"]):
        _carry_over(signatures, graph)
    assets = {
        asset.binding.tensor_name: folder / "assets" / Path(asset.filename).name
        for asset in unpacked("serving_assets", types["Asset"])
    }
    weights = "export" if (folder / "export.index").exists() else "export-?????-of-?????"
    return Source(folder, graph, str(folder / weights), assets, names_in(graph, "serving_init_op"))


def _carry_over(signatures: Any, graph: MetaGraphDef) -> None:
    """The generic pair named `inputs` and `outputs` was what Predict served."""

    def add(name: str, method: str, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
        signature = graph.signature_def[name]
        signature.method_name = f"tensorflow/serving/{method}"
        for side, bindings in ((signature.inputs, inputs), (signature.outputs, outputs)):
            for key, binding in bindings.items():
                side[key].name = binding.tensor_name
                side[key].tensor_shape.unknown_rank = True

    named = {entry.key: entry.value for entry in signatures.named}
    generic = {key: {b.key: b.value for b in each.generic.bindings} for key, each in named.items()}
    if generic.get("inputs") and generic.get("outputs"):
        add(DEFAULT_SIGNATURE, "predict", generic.pop("inputs"), generic.pop("outputs"))
    default = "default" if graph.signature_def else DEFAULT_SIGNATURE
    generic[default] = {each.key: each.value for each in signatures.default.generic.bindings}
    placeholders = {f"{node.name}:0" for node in graph.graph_def.node if node.op == "Placeholder"}
    for name, signature in (named | {default: signatures.default}).items():
        for method in ("regress", "classify"):
            if signature.HasField(method):
                bindings = {f.name: value for f, value in getattr(signature, method).ListFields()}
                add(name, method, {"inputs": bindings.pop("inputs")}, bindings)
        if bindings := generic.get(name, {}):  # It does not say which are inputs.
            inputs = {key: b for key, b in bindings.items() if b.tensor_name in placeholders}
            add(name, "predict", inputs, {k: b for k, b in bindings.items() if k not in inputs})


def _message_types() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="session_bundle.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in enumerate(fields.items(), start=1):
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if isinstance(kind, list) else field.LABEL_OPTIONAL
            field.type = field.TYPE_MESSAGE if kind else field.TYPE_STRING
            if kind:
                field.type_name = "." + "".join(kind)
    return message_factory.GetMessages([file])
