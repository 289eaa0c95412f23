"""`dynops show --run`: an op's description, with what its example gives."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import CheckError
from dynops._core.schema import groups
from dynops._tools.discovery.description import Description, describe, names_of_example
from dynops._tools.display import Block, Grid

_ELEMENTS = 10  # of a dataset
_LINES, _WIDTH = 24, 400  # of one value


@dataclasses.dataclass(frozen=True, repr=False)
class DescriptionWithResults(Description):
    results: dict[str, str] = dataclasses.field(default_factory=dict)  # by the expression that gives each

    def _blocks(self) -> list[Block]:
        """The op's own documentation is left out, so that the results stand near the example."""
        if not self.results:
            return [*self._overview(), "The example ran, and has no result."]
        return [*self._overview(), Grid(("result", "value"), [*self.results.items()])]


def with_results(op: Any) -> DescriptionWithResults:
    description = describe(op)
    try:
        results = _results(names_of_example(op))
    except tf.errors.OpError as error:
        raise CheckError(f"{description.name}: the example fails. {_text.failure(error)}") from error
    return DescriptionWithResults(**vars(description), results=results)


def _results(names: dict[str, Any]) -> dict[str, str]:
    """The outputs, any variables, and what the example names after the call."""
    inst, later = names["inst"], list(names)[list(names).index("inst") + 1 :]
    found = {}
    if "outputs" not in later:  # else it was built in a graph
        accessors = (*(arg.keyword for arg in inst._spec.outputs), *groups.of_outputs(inst._spec))
        found = {f"inst.{name}()": getattr(inst, name)() for name in accessors}
    found |= {name: value for name, value in names.items() if name in later or isinstance(value, tf.Variable)}
    return {name: _cut(_shown(value)) for name, value in found.items()}


def _shown(value: Any) -> str:
    if isinstance(value, tf.data.Dataset):
        elements = [*map(_shown, value.take(_ELEMENTS + 1))]
        return _first(elements, _ELEMENTS) or "no elements"
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_shown(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        items = [*map(_shown, value)]
        return ("\n" if any("\n" in item for item in items) else ", ").join(items) or "[]"
    if isinstance(value, tf.SparseTensor):
        entries = dict(zip(map(tuple, value.indices.numpy().tolist()), value.values.numpy()))
        return f"sparse {_text.edge(value)} {', '.join(f'{list(at)}: {item}' for at, item in entries.items())}"
    if isinstance(value, tf.RaggedTensor):
        return f"ragged {value.dtype.name} {value.to_list()}"
    if not (tf.is_tensor(value) or isinstance(value, np.ndarray | np.generic)):
        return str(value).strip()
    if value.dtype in (tf.resource, tf.variant):
        return f"a handle ({value.dtype.name})"
    tensor = tf.convert_to_tensor(value)
    array = _tf.without_quantized_dtype(np.asarray(tensor))
    with np.printoptions(suppress=True, threshold=200):
        text = np.array2string(array if array.dtype != object and array.dtype.kind != "S" else array.astype(object))
    return _text.edge(tensor) + ("\n" if "\n" in text else " ") + text


def _cut(text: str) -> str:
    lines = [line if len(line) <= _WIDTH else f"{line[:_WIDTH]}..." for line in text.splitlines() if line]
    return _first(lines, _LINES)


def _first(lines: list[str], count: int) -> str:
    return "\n".join(lines if len(lines) <= count else [*lines[:count], "..."])
