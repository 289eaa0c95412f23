"""Reading a file of graphs, binary or text, and telling what a file is that holds none."""

import codecs
import contextlib
import re
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import message, text_format

from dynops._core import _text, _tf
from dynops._core._errors import ModelError
from dynops._tools.models.paths import error

# Protobuf can hold no more than the first; its text parser would take many minutes over the second.
_BINARY_LIMIT, _TEXT_LIMIT = 2 << 30, 256 << 20
_TEXT_SUFFIXES = (".pbtxt", ".txt", ".textproto")
_TEXT_START = re.compile(rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*[a-z_]{4,}\s*[:{]")
_KERAS = "not a SavedModel; make one with Keras's model.export(folder)"
_BY_START = {
    rb"\x89HDF\r\n": f"this is an HDF5 file, as Keras writes them, {_KERAS}",
    rb"....TFL3": "this is a TensorFlow Lite model, for its own interpreter; give the model that it was made from",
    rb"PK\x03\x04": f"this is a zip file; if it holds a model, name it .zip. A Keras file is {_KERAS}",
    rb"\x1f\x8b": "this is a gzip file; unpack it or, if it is a tar, name it .tar.gz",
    rb"version https://git-lfs": "this is a pointer of Git LFS, not the file itself; fetch that with `git lfs pull`",
}
# Each kind of message, and what to say of a file that holds one under another name.
_KINDS = {
    _tf.SavedModel: "this is the graph file of a SavedModel; name it saved_model.pb, beside its variables",
    tf.compat.v1.GraphDef: "this is a frozen GraphDef, which no loader takes under this name; name it frozen.pb",
    tf.compat.v1.MetaGraphDef: "this is a MetaGraphDef; give it the suffix .meta",
}


def read(file: Path, kind: Any) -> tuple[Any, bool]:
    """The file as one kind of message, and whether it is text."""
    if file.suffix.lower() in (".keras", ".h5", ".hdf5"):
        raise error(file, f"this is a Keras file, {_KERAS}")
    with file.open("rb") as reader:
        start = reader.read(4096)
    for pattern, what in _BY_START.items():
        if re.match(pattern, start, re.DOTALL):
            raise error(file, what)
    # TensorFlow writes text under any name, and some of its loaders go by the content.
    is_text = bool(_TEXT_START.match(start)) or (file.suffix.lower() in _TEXT_SUFFIXES and b"\x12" not in start)
    size, limit = file.stat().st_size, _TEXT_LIMIT if is_text else _BINARY_LIMIT
    if size >= limit:
        raise error(file, f"the file is too large: {size >> 20:,} MiB, and the limit is {limit >> 20:,} MiB")
    if not size:
        raise error(file, "the file is empty")
    content = file.read_bytes()
    try:
        return _parsed(file, content, kind, is_text), is_text
    except ModelError:
        for other in _KINDS.keys() - {kind}:
            with contextlib.suppress(ModelError):
                _parsed(file, content, other, is_text)
                break
        else:
            raise
    raise error(file, _KINDS[other])


def has_bom(file: Path) -> bool:
    with file.open("rb") as reader:
        return reader.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8


def _parsed(file: Path, content: bytes, kind: Any, is_text: bool) -> Any:
    """Protobuf may well parse another kind of message as this one, but finds no nodes."""
    try:
        proto = text_format.Parse(content.decode("utf-8-sig"), kind()) if is_text else kind.FromString(content)
    except UnicodeDecodeError:
        raise error(file, "the file is not UTF-8 text") from None
    except (message.DecodeError, text_format.ParseError, RecursionError) as failure:
        raise error(file, f"the file is truncated or corrupt ({_text.clip(str(failure), 120)})") from None
    graphs = (getattr(holder, "graph_def", holder) for holder in getattr(proto, "meta_graphs", [proto]))
    if not any(graph.node and all(node.name and node.op for node in graph.node) for graph in graphs):
        raise error(file, f"the file is truncated or no {kind.__name__}, because it has no graph")
    return proto
