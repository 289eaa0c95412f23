"""`dynops.search`."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import CheckError, DTypeError
from dynops._core._tf import no_autograph
from dynops._core.schema import availability, registry
from dynops._core.schema import kernels as kernel_registry
from dynops._core.schema.kernels import Kernel
from dynops._core.schema.spec import Arg, Spec
from dynops._oplib import index, store
from dynops._repairs import fallbacks, gradient_states, rules
from dynops._tools.discovery import description, public, ranking
from dynops._tools.discovery.description import Description
from dynops._tools.display import Block, Displayable, Documentation, Grid

MAX_RESULTS = 20
MAX_QUERY = 500  # characters
_CUT_OFF = 0.25  # of the best score
_TIERS = {availability.NATIVE: 0, fallbacks.FALLBACK: 0, availability.XLA_ONLY: 1, availability.GRAPH_ONLY: 1}


class SearchResults(Displayable, list[Description]):
    """A list of descriptions that prints with a line for each."""

    def _blocks(self) -> list[Block]:
        rows = [(found.name, found.status, _purpose(found)) for found in self]
        return [Grid(("op", "runs here", "purpose"), rows) if rows else "No op matches."]


def _purpose(found: Description) -> str:
    return found.purpose or Documentation(_text.clip(found.summary, 200))


@functools.lru_cache(maxsize=1)
def _catalogue(registry_version: int) -> tuple[dict[str, Spec], Mapping[str, list[Kernel]]]:
    return {name: registry.get(name) for name in registry.listed()}, kernel_registry.by_op()


@functools.lru_cache(maxsize=1)
def _index(registry_version: int, purposes_added: int) -> ranking.Index:
    """A user may add a purpose at any time."""
    return ranking.Index(_catalogue(registry_version)[0])


@no_autograph
def search(
    text: str, *, dtype: Any = None, device: str | None = None, differentiable: bool | None = None
) -> SearchResults:
    """The descriptions of up to 20 ops that answer a question, best first.

    It reads each op's purpose, name and documentation, and the docstrings of the public functions that stand for it.
    Ops that run here come before those that do not, but an op's exact name puts it first.

    Args:
        text: up to 500 characters of everyday words, or a public function's name, as in "tf.linalg.solve". With none,
            the filters alone choose.
        dtype: keeps the ops that have a kernel for this dtype as their type `T` or, without a `T`, in any argument.
        device: keeps the ops that can run on this type of device: "CPU", "GPU", "TPU" or "XLA".
        differentiable: keeps the ops that have a gradient, or those that do not.

    >>> dynops.search("remove duplicate ids")[0].name
    'Unique'
    """
    if not isinstance(text, str) or len(text) > MAX_QUERY:
        raise CheckError(f"search takes a string of up to {MAX_QUERY} characters, not {_text.brief(text)}.")
    dtype_name, device_type = _dtype_name(dtype), _device_type(device)
    specs, kernels = _catalogue(version := registry.version())
    local = kernel_registry.local_devices()

    def passes(name: str) -> bool:
        spec = specs[name]
        if differentiable is not None and (gradient_states.state(spec) == gradient_states.REGISTERED) != differentiable:
            return False
        return not (dtype_name or device_type) or _runs(spec, kernels[name], dtype_name, device_type, local)

    text = text.strip()
    if used := [name for name in public.likeliest_first(public.named(text)) if name in specs]:
        best = [*filter(passes, used)][:MAX_RESULTS]
        return SearchResults(description.briefly(specs[name], kernels[name]) for name in best)
    index.load_docs()
    scores = _index(version, store.purposes_added).scores(text) if text else dict.fromkeys(specs, 1.0)
    ranked = sorted(scores, key=lambda name: (name != text, -scores[name], name))
    best = list(itertools.islice(filter(passes, ranked), MAX_RESULTS))
    found = [description.briefly(specs[n], kernels[n]) for n in best if scores[n] >= _CUT_OFF * scores[best[0]]]
    return SearchResults(sorted(found, key=lambda one: (one.name != text, _TIERS.get(one.status, 2))))


def _dtype_name(dtype: Any) -> str | None:
    try:
        return None if dtype is None else tf.as_dtype(dtype).name
    except TypeError:
        raise DTypeError(f"search: {_text.brief(dtype)} is no dtype, such as 'float32'.") from None


def _device_type(device: str | None) -> str | None:
    if device is None:
        return None
    known = sorted({"CPU", "GPU", "TPU", "XLA"} | kernel_registry.local_devices())
    named = set(str(device).upper().replace("/", ":").split(":")).intersection(known)
    if len(named) != 1:
        raise CheckError(f"search: the device must be {_text.listing(known)}, not {_text.brief(device)}.")
    return named.pop()


def _runs(spec: Spec, kernels: Sequence[Kernel], dtype: str | None, device: str | None, local: frozenset[str]) -> bool:
    by_device = description.by_device(kernels) if spec.removal is None else {}
    places = [device] if device else sorted(local & by_device.keys()) or ["XLA"]
    usable = [kernel for place in places for kernel in by_device.get(place, ())]
    if usable:
        taken = kernel_registry.dtypes(spec, usable)
    elif device in (None, "CPU") and rules.of(spec.name).fallback:
        taken = {a.name: [tf.as_dtype(e).name for e in a.allowed] for a in spec.attrs.values() if a.kind == "type"}
    else:
        return False
    return dtype is None or any(_takes(arg, dtype, taken) for arg in _data_args(spec))


def _data_args(spec: Spec) -> list[Arg]:
    """The arguments that carry an op's data rather than its axes or sizes: those of type T, if it has one."""
    args = [*spec.inputs, *spec.outputs]
    return [arg for arg in args if arg.type_attr == "T"] or args


def _takes(arg: Arg, dtype: str, taken: Mapping[str, list[str]]) -> bool:
    if arg.dtype:
        return bool(tf.as_dtype(arg.dtype).name == dtype)
    return dtype in (taken.get(arg.dtype_attr) or [dtype])
