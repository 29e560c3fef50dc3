"""Op names: the rule that makes one of a signature's key, and renaming in a saved graph."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping

from google.protobuf.message import Message

from export.graphs.meta_graph import MESSAGE_TYPES
from export.graphs.private import AssetFileDef, MetaGraphDef

# Text fields of a graph's messages that hold something other than the name of an op or tensor.
_NOT_OP_NAMES = ("context_name", "full_name", "filename", "method_name")


def legal_name(key: str) -> str:
    """Writes `_` for each run of characters that an op's name cannot hold, and `x` before a
    first character that it cannot start with."""
    name = re.sub(r"[^A-Za-z0-9_./-]+", "_", key)
    return name if re.match(r"[A-Za-z0-9.]", name) else f"x{name}"


class UniqueNames:
    """Hands out op names, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, keys: Iterable[str], on_clash: str = "") -> dict[str, str]:
        """Names each key. One that is taken gets `on_clash` after it, then `_2`, `_3`, ...

        Keys that can have their own name go first, so that no changed key takes it from them.
        """
        names = {}
        for key in sorted(keys, key=lambda k: (legal_name(k) != k or k in self._taken, k)):
            base = legal_name(key)
            if base in self._taken:
                base = legal_name(base + on_clash)
            choices = itertools.chain([base], (f"{base}_{n}" for n in itertools.count(2)))
            names[key] = next(name for name in choices if name not in self._taken)
            self._taken.add(names[key])
        return names


def rename_ops(graph: MetaGraphDef, new_names: Mapping[str, str]) -> None:
    """Gives ops their new names. An op that already has one of those names is moved aside."""
    present = {node.name for node in graph.graph_def.node}
    in_the_way = (present & set(new_names.values())) - set(new_names)
    free_names = UniqueNames(present | set(new_names.values()))
    renames = free_names.claim(in_the_way, "_inner") | dict(new_names)

    def rename(reference: str) -> str:
        return re.sub(r"[^^:]+", lambda name: renames.get(name[0], name[0]), reference, count=1)

    for node in graph.graph_def.node:
        node.name = rename(node.name)
        node.input[:] = map(rename, node.input)
        if "_class" in node.attr:
            places = node.attr["_class"].list.s
            places[:] = [b"loc:@" + rename(place[5:].decode()).encode() for place in places]
    for message in (graph.saver_def, *graph.signature_def.values(), *graph.asset_file_def):
        _rename_fields(message, rename)
    for key, collection in graph.collection_def.items():
        _rename_in_collection(key, collection, rename)


def _rename_in_collection(key: str, collection: Message, rename: Callable[[str], str]) -> None:
    def rewrite(content: bytes, message_type: type[Message]) -> bytes:
        message = message_type.FromString(content)
        _rename_fields(message, rename)
        return message.SerializeToString()

    kind = collection.WhichOneof("kind")
    if kind == "node_list":
        _rename_fields(collection.node_list, rename)
    elif kind == "bytes_list" and key in MESSAGE_TYPES:
        items = collection.bytes_list.value
        items[:] = [rewrite(item, MESSAGE_TYPES[key]) for item in items]
    elif kind == "any_list":
        for item in collection.any_list.value:
            if item.Is(AssetFileDef.DESCRIPTOR):
                item.value = rewrite(item.value, AssetFileDef)


def _rename_fields(message: Message, rename: Callable[[str], str]) -> None:
    for field, value in message.ListFields():
        if field.name == "external_values":  # From tensor name to tensor name.
            pairs = {rename(key): rename(name) for key, name in value.items()}
            value.clear()
            value.update(pairs)
        elif field.message_type:
            is_map = field.message_type.GetOptions().map_entry
            for item in value.values() if is_map else value if field.is_repeated else [value]:
                _rename_fields(item, rename)
        elif field.type == field.TYPE_STRING and field.name not in _NOT_OP_NAMES:
            if field.is_repeated:
                value[:] = map(rename, value)
            else:
                setattr(message, field.name, rename(value))
