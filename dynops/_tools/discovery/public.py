"""TensorFlow's public functions and the ops that they use, as the names in their code tell."""

import collections
import functools
import inspect
import re
import types
from collections.abc import Collection, Iterator
from typing import Any

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import CheckError

_DEPTH = 3  # of the calls that are followed
_SKIPPED = ("compat", "raw_ops")


def _function(value: Any) -> types.FunctionType | None:
    found = inspect.unwrap(value) if type(value) is types.FunctionType else None
    return found if type(found) is types.FunctionType and found.__module__.startswith("tensorflow.") else None


@functools.cache
def _wrappers() -> dict[types.CodeType, str]:
    functions = ((name, _function(value)) for name, value in vars(tf.raw_ops).items() if name[0].isupper())
    return {function.__code__: name for name, function in functions if function}


@functools.cache
def _exported() -> dict[types.FunctionType, list[str]]:
    """Those of `tf` and of its own modules. Reading `vars` imports nothing, such as Keras."""
    modules = {"tf": tf} | {
        f"tf.{name}": value
        for name, value in vars(tf).items()
        if issubclass(type(value), types.ModuleType) and name[0] != "_" and name not in _SKIPPED
        if vars(value).get("__name__", "").startswith("tensorflow._api.")
    }
    found = collections.defaultdict(list)
    for prefix, module in modules.items():
        for name, value in vars(module).items():
            if name[0] != "_" and (function := _function(value)):
                found[function].append(f"{prefix}.{name}")
    return dict(found)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is types.CodeType and "grad" not in constant.co_name:  # which a call does not run
            yield from _names(constant)


@functools.lru_cache(maxsize=4096)
def _called(function: types.FunctionType) -> list[types.FunctionType]:
    """What it names in its closure, among its globals, and in the modules that it names."""
    names, scope = dict.fromkeys(_names(function.__code__)), function.__globals__
    scopes = [scope, *(vars(scope[name]) for name in names if type(scope.get(name)) is types.ModuleType)]
    named = [*(cell.cell_contents for cell in function.__closure__ or ()), *(s.get(n) for n in names for s in scopes)]
    return list(dict.fromkeys(filter(None, map(_function, named))))


def _reached(function: types.FunctionType, barred: Collection[types.FunctionType], stays: bool) -> dict[str, int]:
    found: dict[str, int] = {}
    level, seen = [function], {function}
    for depth in range(_DEPTH + 2):
        deeper = []
        for caller in level:
            if op := _wrappers().get(caller.__code__):
                found.setdefault(op, depth)
                continue
            for callee in _called(caller):
                is_near = callee not in barred and not (stays and callee.__module__ != caller.__module__)
                if callee not in seen and (callee.__code__ in _wrappers() or is_near):
                    seen.add(callee)
                    deeper.append(callee)
        level = deeper
    return found


def ops_of(value: Any) -> dict[str, int]:
    """The ops of one of TensorFlow's functions, each with the depth of its call.

    What it does through other public functions, such as a cast, counts only if it does nothing else.
    """
    function = _function(value)
    return _ops_of(function) if function else {}


@functools.lru_cache(maxsize=4096)
def _ops_of(function: types.FunctionType) -> dict[str, int]:
    return _reached(function, _exported(), True) or _reached(function, (), True)


@functools.cache
def _users() -> dict[str, list[tuple[int, str]]]:
    found: dict[str, list[tuple[int, str]]] = collections.defaultdict(list)
    for function, names in _exported().items():
        for op, depth in ops_of(function).items():
            found[op] += [(depth, name) for name in names]
    return dict(found)


def users(op: str) -> tuple[str, ...]:
    """The most direct first."""
    return tuple(name for _, name in sorted(_users().get(op, ())))


def named(text: str) -> Any:
    """What a name such as `tf.linalg.solve` stands for, or None."""
    match = re.fullmatch(r"(?:tf|tensorflow)((?:\.[a-zA-Z]\w*)+)(?:\(\))?", text)
    return match and functools.reduce(lambda owner, name: getattr(owner, name, None), match[1].split(".")[1:], tf)


def _is_named_after(function: types.FunctionType, op: str) -> bool:
    """As tf.reduce_sum is after Sum, tf.math.top_k after TopKV2, and tf.strings.to_number after StringToNumber."""
    stem = re.sub(r"V\d$", "", op).lower()
    for public_name in _exported().get(function, ()):
        *_, module, name = public_name.replace("reduce_", "").replace("_", "").split(".")
        if stem in (name, module + name, module.removesuffix("s") + name, "matrix" + name):
            return True
    return False


def _stands_for(function: types.FunctionType) -> str | None:
    """The op of which it is the generated wrapper; or else the only one that it calls, if it has that op's name too.

    The names in its code alone are no proof: they may be those of a last step, or of a branch that is rarely taken.
    """
    found = ops_of(function)
    nearest = [name for name, depth in found.items() if depth == min(found.values())]
    if len(nearest) == 1 and (function.__code__ in _wrappers() or _is_named_after(function, nearest[0])):
        return nearest[0]
    return None


@functools.cache
def _by_op() -> dict[str, dict[str, types.FunctionType]]:
    found: dict[str, dict[str, types.FunctionType]] = collections.defaultdict(dict)
    for function, names in _exported().items():
        if op := _stands_for(function):
            found[op] |= dict.fromkeys(names, function)
    return dict(found)


def standing_for(op: str) -> dict[str, types.FunctionType]:
    """The public functions that stand for an op, by their names."""
    return _by_op().get(op, {})


def likeliest_first(value: Any) -> list[str]:
    """The ops of one of TensorFlow's functions."""
    function = _function(value)
    return sorted(ops_of(function), key=lambda op: not _is_named_after(function, op)) if function else []


def resolved(op: Any) -> Any:
    """The name of the one op that a public function stands for. Anything else stays as it is."""
    function = _function(named(op) if isinstance(op, str) else op)
    if function is None:
        return op
    if (found := _stands_for(function)) is None:
        name, candidates = _exported().get(function, [function.__name__])[0], likeliest_first(function)
        uses = f"may use {_text.listing(candidates, 'or', 8)}" if candidates else "names no op in its own code"
        raise CheckError(f"{name} {uses}. dynops.trace({name}, ...) tells what runs for your arguments.")
    return found
