"""Name to Spec, live: a miss is never cached, so ops loaded later appear at once."""

import functools
import importlib.resources
import inspect
import re
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import UnknownOpError
from dynops._core.schema import records
from dynops._core.schema.spec import Spec, parse

_op_defs: dict[str, Any] = {}
_size = 0
_specs: dict[str, Spec] = {}


def _refresh() -> dict[str, Any]:
    """Reads the whole registry: unlike the look-up of one op, this keeps the ops' documentation."""
    global _op_defs, _size
    buffer = _tf.TF_GetAllOpList()
    try:
        serialised = _tf.TF_GetBuffer(buffer)
    finally:
        _tf.TF_DeleteBuffer(buffer)
    if len(serialised) != _size:  # the registry only grows
        by_name = {op_def.name: op_def for op_def in _tf.OpList.FromString(serialised).op}
        _op_defs = {_text.python_name(name): op_def for name, op_def in by_name.items()} | by_name
        _size = len(serialised)
    return _op_defs


def version() -> int:
    """Takes in any ops loaded since the last refresh, and returns a number that changes when it does."""
    _refresh()
    return _size


def size() -> int:
    """What `version` last returned."""
    return _size


def known(name: str) -> Spec | None:
    """The op with this name or Python name, among those that were registered at the last refresh."""
    if name in _specs:
        return _specs[name]
    op_def = (_op_defs or _refresh()).get(name)
    if op_def is None:
        return None
    exported = vars(tf.raw_ops).get(op_def.name)
    spec = _specs.get(op_def.name) or parse(op_def, exported and inspect.unwrap(exported))
    _specs[name] = _specs.setdefault(op_def.name, spec)  # atomic: threads agree on one
    return _specs[name]


def find(name: str) -> Spec | None:
    """The op with this name or Python name, if there is one now."""
    if (spec := known(name)) is not None:
        return spec
    # Reading the whole registry is slow, but the only way to find an op by a Python name that is not its own.
    may_exist = name.isascii() and ((name[:1].isupper() and "_" in name) or _tf.get_op_def(name) is not None)
    return known(name) if may_exist and name in _refresh() else None


def versions(spec: Spec) -> list[Spec]:
    """The other versions of an op that are in use, the earliest first: MaxPoolV2 for MaxPool."""
    stem = re.sub(r"V\d$", "", spec.name)
    others = filter(None, (known(stem + suffix) for suffix in ("", "V2", "V3", "V4", "V5")))
    return [other for other in others if other is not spec and other.removal is None]


def get(name: str) -> Spec:
    """As `find`, but a miss is an error with suggestions."""
    spec = find(name)
    if spec is None:
        raise unknown(name)
    return spec


def unknown(name: str, suffix: str = "") -> UnknownOpError:
    """The error for a name that `find` missed. `suffix` is put back on each suggestion."""

    def hint() -> str:
        if origin := records.docs(name).origin:
            return f" {origin}"
        return _text.suggestion(name + suffix, (_text.python_name(op) + suffix for op in listed()))

    return UnknownOpError(f"No op named {_text.brief(name)} is registered.", hint)


def listed() -> list[str]:
    """The ops worth showing: all but the internal ones and those of TensorFlow's own tests."""
    names = {op_def.name for op_def in _refresh().values()} - _test_ops()
    return sorted(name for name in names if not name.startswith("_"))


@functools.cache
def _test_ops() -> frozenset[str]:
    # Read rather than imported: importing it takes 0.2 s and registers its own dispatchers.
    source = importlib.resources.files("tensorflow") / "python" / "framework" / "test_ops.py"
    return frozenset(re.findall(r'_apply_op_helper\(\s*"([^"]+)"', source.read_text(encoding="utf-8")))
