"""An op with some attrs set, and the plans made for it. Each builder and each raw_ops call has one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dynops import _attrs, _tf, _values
from dynops._cache import Cache
from dynops._spec import Spec

_ATOMS = frozenset({bool, int, str, bytes, type(None), tf.DType})


class Site:
    """Immutable but for its caches. `strict` is true for builders and false for raw_ops."""

    __slots__ = ("attrs", "eager_steps", "graph_steps", "spec", "strict", "tokenisers", "variants")

    def __init__(self, spec: Spec, attrs: dict[str, Any], strict: bool) -> None:
        self.spec = spec
        self.attrs = attrs
        self.strict = strict
        self.tokenisers = [_values.list_token if arg.is_list else _values.token for arg in spec.inputs]
        self.eager_steps: Cache[Any] = Cache()
        self.graph_steps: Cache[Any] = Cache()
        self.variants: Cache[Site] = Cache()

    def with_attrs(self, names: tuple[str, ...], values: Sequence[Any]) -> "Site":
        """This site with more attrs set. The values are checked the first time that they are seen."""
        parts: list[Any] = [names]
        try:
            for value in values:
                kind = type(value)
                parts.append((kind, value) if kind in _ATOMS else _freeze(value))
        except _NotFrozenError:
            return self._extended(names, values)
        key = tuple(parts)
        site = self.variants.get(key)
        if site is None:
            site = self._extended(names, values)
            self.variants.keep(key, site, sum(len(v) for v in site.attrs.values() if isinstance(v, tuple | bytes)))
        return site

    def _extended(self, names: tuple[str, ...], values: Sequence[Any]) -> "Site":
        attrs = dict(self.attrs)
        for name, value in zip(names, values):
            attr = self.spec.attrs[name]
            # None asks for the default. Where there is none, it can only be a shape of unknown rank.
            if value is not None or (attr.default is None and not attr.inferred):
                attrs[name] = _attrs.normalise(self.spec, attr, value, self.strict)
            elif self.strict:
                attrs.pop(name, None)
        return Site(self.spec, {name: attrs[name] for name in self.spec.attrs if name in attrs}, self.strict)


class _NotFrozenError(Exception):
    """The value is of a kind that no cache may hold, such as a function or a tensor."""


def _freeze(value: Any) -> object:
    """A key that tells apart values which Python calls equal and TensorFlow does not: 1, 1.0 and True."""
    kind = type(value)
    if isinstance(value, (list, tuple)):
        kinds = set(map(type, value))
        if len(kinds) == 1 and kinds <= _ATOMS:
            return list, kinds.pop(), *value
        return list, None, *map(_freeze, value)
    if kind in _ATOMS or kind is type or isinstance(value, np.dtype):
        return kind, value
    if kind is float:
        return value.hex()
    if kind is tf.TensorShape:
        return kind, None if value.rank is None else tuple(value)
    if kind is _tf.TensorShapeProto:
        return kind, value.SerializeToString()
    if isinstance(value, np.generic):
        return kind, value.tobytes()
    raise _NotFrozenError
