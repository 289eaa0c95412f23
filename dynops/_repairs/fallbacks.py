"""A fallback as a rule: when it is needed, and its function adapted to a node's flat inputs and outputs."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import ArityError, CheckError, DTypeError
from dynops._core.check.node import Node
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import availability, kernels, registry
from dynops._core.schema import spec as specs
from dynops._core.schema.spec import Arg, Attr, Spec
from dynops._repairs import rules
from dynops._repairs.rules import NO_KERNEL, Case, Cause, FlatFunction, Need, Rule, Runs, Site
from dynops._repairs.terms.bound import TermBinder

FALLBACK = "fallback"  # an op's status, beside those of `availability`

MISSING = Cause("This machine has no kernel for it.", fails=True, kind=NO_KERNEL)
_NOT_ON_A_CPU = MISSING._replace(text="It runs here, but not on a machine that has only a CPU.")


def instead(op: str | Spec, function: Callable[..., Any], **options: Any) -> Rule:
    """The rule that runs a function in the kernel's place. That takes the op's inputs, and any of its attrs by name."""
    return Rule(Adapter(op, function), Runs.INSTEAD, **options)


def as_fallback(op: str, function: Callable[..., Any], **options: Any) -> Rule:
    """The same, for the calls that have no kernel."""
    return instead(op, function, cause=MISSING, narrow=if_no_kernel, **options)


def if_no_kernel(rule: Rule, case: Case) -> Rule | None:
    node, site = case.node, case.site
    if status(node.spec, node.attrs, site) == FALLBACK:
        return rule
    if kernels.accepts(kernels.on(site.kernels_of(node.spec.name), kernels.CPU, site.label), node.attrs):
        return None
    return dataclasses.replace(rule, need=Need.ELSEWHERE, cause=_NOT_ON_A_CPU)


def of_node(node: Node) -> Rule | None:
    """The op's fallback, unless it does not serve these attrs."""
    fallback = rules.of(node.spec.name).fallback
    if fallback is None or fallback.when is None:
        return fallback
    return fallback if TermBinder(node).condition(fallback.when, default=False) else None


def status(spec: Spec, attrs: Mapping[str, Any] | None = None, site: Site | None = None) -> str:
    """How the op runs on this machine, with these attrs or, for None, with any."""
    site, repairs = site or Site(), rules.of(spec.name)
    found = availability.status(spec, attrs, site.kernels_of(spec.name), site.label, site.producer)
    if repairs.fallback is None:
        return found
    devices = kernels.local_devices()
    is_native = found in (availability.NATIVE, availability.GRAPH_ONLY)
    if is_native and all(kernels.on(site.kernels_of(op), devices) for op in repairs.shares_resource_with):
        return found
    return FALLBACK


class Adapter:
    """A function of named arguments, as the `run` of a rule."""

    def __init__(self, op: str | Spec, function: Callable[..., Any]) -> None:
        self._op, self.function = op, function

    @property
    def spec(self) -> Spec:
        return registry.get(self._op) if isinstance(self._op, str) else self._op

    @functools.cached_property
    def parameters(self) -> tuple[list[str], dict[str, Attr]]:
        """The names by which it takes the inputs, if not by position, and the attrs that it takes.

        Raises:
            ArityError: they do not fit the op.
        """
        spec, signature = self.spec, inspect.signature(self.function)
        parameters = signature.parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())

        def keyword(item: Arg | Attr) -> str | None:
            return next((name for name in specs.spellings(item) if name in parameters), None)

        attrs = {keyword(attr) or attr.keyword: attr for attr in spec.attrs.values() if takes_any or keyword(attr)}
        names = [keyword(arg) or arg.keyword for arg in spec.inputs]
        positional = [p for p in parameters.values() if p.kind < p.KEYWORD_ONLY and p.name not in attrs]
        by_name = takes_any and all(p.name in names for p in positional)
        if positional and not (by_name or all(map(keyword, spec.inputs))):
            names = []
        try:
            _invoke(signature.bind, names, spec.inputs, attrs)
        except TypeError as error:
            inputs = ", ".join(arg.keyword for arg in spec.inputs)
            raise ArityError(
                f"{spec.name}: a fallback takes the inputs ({inputs}) and any of the attrs "
                f"({', '.join(attr.keyword for attr in spec.attrs.values())}) by name: {error}."
            ) from None
        return names, attrs

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        names, taken = self.parameters
        attrs = {name: attr_values.plain(attr, node.attrs[attr.name]) for name, attr in taken.items()}
        try:
            return _checked_outputs(node, _invoke(self.function, names, specs.group(node.inputs, inputs), attrs))
        except CheckError as error:
            error.only_ours()
            raise


def _invoke(function: Callable[..., Any], names: list[str], inputs: Sequence[Any], attrs: dict[str, Any]) -> Any:
    return function(**dict(zip(names, inputs)), **attrs) if names else function(*inputs, **attrs)


def _checked_outputs(node: Node, result: Any) -> list[tf.Tensor]:
    spec = node.spec
    prefix = f"{spec.name}: the fallback returned"
    if len(spec.outputs) == 1:
        result = [result]
    elif not isinstance(result, list | tuple):
        result = [] if result is None or isinstance(result, tf.Operation) else [result]
    if len(result) != len(spec.outputs):
        raise ArityError(f"{prefix} {_text.count(len(result), 'output')}, but the op has {len(spec.outputs)}.")

    flat = []
    for arg, value in zip(spec.outputs, result):
        dtypes = specs.flat_dtypes([arg], node.attrs)
        if arg.is_list and not (isinstance(value, list | tuple) and len(value) == len(dtypes)):
            raise ArityError(f"{prefix} {_text.brief(value)} for '{arg.keyword}', which is a list of {len(dtypes)}.")
        for item, dtype in zip(value if arg.is_list else [value], dtypes):
            if not tf.is_tensor(item) or item.dtype != dtype:
                got = item.dtype.name if tf.is_tensor(item) else _text.brief(item)
                raise DTypeError(f"{prefix} {got} for '{arg.keyword}', which must be a tensor of {dtype.name}.")
            flat.append(tf.convert_to_tensor(item))
    return flat
