"""What the examples are written with. Nothing here runs an op: `tf` and the others make expressions."""

import math
from typing import Any

from dynops._core.schema import groups, registry
from dynops._core.schema.records import Docs
from dynops._core.schema.spec import Spec
from dynops._oplib.additions import example_of
from dynops._oplib.entry import library
from dynops._oplib.scripts import source
from dynops._oplib.scripts.source import Local, Remarked, Source, let, tf

inst: Any = Local("inst")
noted: Any = Remarked
NEW_NAME = let("new_name", noted(tf.as_string(tf.timestamp()).numpy(), "since what has a name outlives the call"))
_OPTIONS = ("remark", "before", "after", "in_graph")


class _Whole(Source):
    """A sparse or a ragged tensor, which takes the place of a whole group."""

    _value, _text = Remarked._value, Remarked._text


def example(ops: str, /, *inputs: Any, **keywords: Any) -> None:
    """Adds an example to each of some ops, whose names have spaces between them.

    Values go by position to the inputs that no keyword names. What an op does not have is dropped, so that a family
    can share a statement. `remark` and the other fields of `Example` go by keyword too.
    """
    options = {name: keywords.pop(name) for name in _OPTIONS if name in keywords}

    def part(spec: Spec) -> Docs:
        grouped = groups.of_inputs(spec)
        starts = {spec.inputs[min(group.positions)]: group for group in grouped.values()}
        named = {arg for name, group in grouped.items() if _is_whole(keywords.get(name)) for arg in group.args}
        arguments, values = {}, list(inputs)
        for arg in spec.inputs:
            group = starts.get(arg)
            if group and arg in named and group.name in keywords:
                arguments[group.name] = keywords[group.name]
            elif arg.keyword in keywords:
                arguments[arg.keyword] = keywords[arg.keyword]
            elif arg not in named and values:
                is_group = group is not None and _is_whole(values[0])
                arguments[group.name if group and is_group else arg.keyword] = values.pop(0)
                named.update(group.args if group and is_group else ())
        attrs = {attr.keyword for attr in spec.attrs.values()}
        arguments |= {name: source.with_lambdas(value) for name, value in keywords.items() if name in attrs}
        return Docs(examples=(example_of(spec, arguments, is_built_in=True, **options),))

    library(ops).add_for(part)


def purpose(ops: str, text: str) -> None:
    """What some ops are for, in everyday words, with their names in NumPy or PyTorch where those are well known."""
    library(ops).add(Docs(purpose=text))
    for op in ops.split():
        if registry.known(f"Experimental{op}"):
            library(f"Experimental{op}").add(Docs(purpose=f"{text[:-1]}; it is an older name of {op}."))


def _is_whole(value: Any) -> bool:
    while type(value) in (Remarked, Local, list):
        parts = value if type(value) is list else value._parts[type(value) is Local :]
        value = parts[0] if parts else None
    return type(value) is _Whole


def new_path(stem: str) -> Any:
    """One that no earlier run has used."""
    return tf.strings.join([stem, tf.as_string(tf.timestamp())]).numpy().decode()


def whole(expression: Any) -> Any:
    return _Whole(expression)


def sparse(rows: Any) -> Any:
    return whole(tf.sparse.from_dense(rows))


def ragged(rows: Any, *dtype: Any) -> Any:
    return whole(tf.ragged.constant(rows, *dtype))


def int64(value: Any) -> Any:
    return tf.constant(value, tf.int64)


def grid(*shape: int) -> Any:
    """0.0, 1.0, 2.0 and so on, in which a reader can tell where each element went."""
    return tf.reshape(tf.range(float(math.prod(shape))), list(shape))


def ramp(*shape: int, dtype: str = "float32") -> Any:
    """Distinct small positive numbers, for the examples that are not shown."""
    count = math.prod(shape)
    if dtype == "float32":
        return tf.reshape(tf.linspace(0.1, 0.9, count), list(shape))
    numbers = tf.reshape(tf.cast(tf.range(1, count + 1) % 100, getattr(tf, dtype.removeprefix("q"))), list(shape))
    return tf.bitcast(numbers, getattr(tf, dtype)) if dtype.startswith("q") else numbers
