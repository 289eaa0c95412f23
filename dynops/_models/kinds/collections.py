"""Entries of collections that name nodes which the graph lacks. Importing a meta graph looks each one up."""

import functools
from collections.abc import Iterator
from typing import Any

from google.protobuf import message

from dynops import _text, _tf
from dynops._models import graphs
from dynops._models.faults import Finding, of_model
from dynops._models.rewrite import Rewriter
from dynops._models.scene import Scene

_NOT_LOOKED_UP = ("savers", "unbound_inputs")
_NO_NODES = ("context_name", "full_name")


def _named(proto: Any) -> Iterator[str]:
    """The nodes and tensors in the description of a variable, a queue runner, or a v1 loop or branch."""
    for field, value in proto.ListFields():
        items = [value] if isinstance(value, str | message.Message) else value
        if field.name == "values":
            yield from (name for name in items if name not in proto.external_values)
        elif field.name == "external_values":
            yield from value.values()
        elif field.message_type:
            yield from (name for item in items for name in _named(item))
        elif field.name.endswith(("_name", "_names")) and field.name not in _NO_NODES:
            yield from items


def _entries(key: str, collection: Any) -> Iterator[tuple[Any, list[str]]]:
    """Each with the names in it."""
    yield from ((name, [name]) for name in collection.node_list.value)
    if kind := _tf.get_collection_proto_type(key):
        for entry in collection.bytes_list.value:
            try:
                yield entry, [*_named(kind.FromString(entry))]
            except message.DecodeError:
                yield entry, ["(an entry that cannot be read)"]


def find(scene: Scene) -> Iterator[Finding]:
    top = scene.top.nodes
    for key, collection in scene.meta_graph.collection_def.items():
        entries = _entries(key, collection) if key not in _NOT_LOOKED_UP else ()
        dead = {
            entry: absent for entry, names in entries if (absent := [n for n in names if graphs.source(n) not in top])
        }
        if dead:
            names = _text.listing((_text.brief(absent[0]) for absent in dead.values()), "and", 3)
            detail = f"Its collection {_text.brief(key)} names {names}, which the graph lacks."
            repair = functools.partial(_drop, key, set(dead))
            yield of_model("collection", detail, f"collection {key}", scene.importers, repair=repair)


def _drop(key: str, dead: set[Any], rewriter: Rewriter, found: Finding) -> None:
    collection = rewriter.meta_graph.collection_def[key]
    entries = getattr(collection, collection.WhichOneof("kind")).value
    entries[:] = [entry for entry in entries if entry not in dead]
    if not entries:
        del rewriter.meta_graph.collection_def[key]
