"""An op with some attrs set, and the steps cached for calls of it. Each builder has one."""

from collections.abc import Sequence
from typing import Any

from dynops import _attrs
from dynops._binding import Binder
from dynops._cache import Cache, Trie


class Site:
    """Immutable but for its caches. `strict` is true for builders and false for raw_ops."""

    __slots__ = ("attrs", "binder", "eager_steps", "graph_steps", "spec", "strict", "variants")

    def __init__(self, binder: Binder, attrs: dict[str, Any], strict: bool) -> None:
        self.spec = binder.spec
        self.binder = binder  # of the parameters of a call
        self.attrs = attrs
        self.strict = strict
        self.eager_steps = Trie()
        self.graph_steps = Trie()
        self.variants: Cache[Site] = Cache()

    def with_attrs(self, names: tuple[str, ...], values: Sequence[Any]) -> "Site":
        """This site with more attrs set. The values are checked the first time that they are seen."""
        key = (names, *map(_attrs.token, values))
        site = self.variants.get(key)
        if site is None:
            site = Site(self.binder, self.merged(names, values), self.strict)
            if _attrs.UNKEYED not in key:
                self.variants.keep(key, site, _attrs.weight(site.attrs))
        return site

    def merged(self, names: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
        """This site's attrs and more, checked and in normal form."""
        attrs = dict(self.attrs)
        for name, value in zip(names, values):
            attr = self.spec.attrs[name]
            # None asks for the default. Where there is none, it can only be a shape of unknown rank.
            if value is not None or (attr.default is None and not attr.inferred):
                attrs[name] = _attrs.normalise(self.spec, attr, value, self.strict)
            elif self.strict:
                attrs.pop(name, None)
        return {name: attrs[name] for name in self.spec.attrs if name in attrs}
