"""An example: one call of an op, as data. It is shown as a script, run by `dynops.example`, and varied by opcheck."""

import dataclasses
import functools
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dynops._core import _text, _tf
from dynops._core._errors import CheckError
from dynops._oplib.scripts import source
from dynops._oplib.scripts.script import Script
from dynops._oplib.scripts.source import Imported, Source

MAX_ELEMENTS = 10_000  # of one tensor
_PLAIN = (bool, int, float, complex, str, bytes, type(None))


@dataclasses.dataclass(frozen=True, eq=False)
class Example:
    """Its arguments go by their keywords, and are plain values or expressions. It holds no tensor."""

    op: str
    inputs: Mapping[str, Any]  # groups too
    attrs: Mapping[str, Any]
    remark: str = ""
    before: tuple[Any, ...] = ()  # statements that prepare the call
    after: tuple[Any, ...] = ()  # names for what shows the call's effect
    in_graph: bool = False  # the call is built in a Scope and run in a session, since it cannot run eagerly
    is_built_in: bool = False

    def script(self) -> Script:
        scope = {"scope": source.let("scope", source.dynops.Scope())} if self.in_graph else {}
        builder = getattr(source.ops, _text.python_name(self.op))(**self.attrs)
        inst = source.let("inst", builder.build_instance(**self.inputs, **scope))
        session = source.tf.compat.v1.Session(graph=source.Local("scope").graph)
        fetches = [source.let("outputs", session.run(inst.op.outputs))] if self.in_graph else []
        return Script([*self.before, inst, *fetches, *self.after], self.remark)

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """Those that its script assigns."""
        return frozenset(name for name, _ in self.script().statements())

    @functools.cached_property
    def ops_called(self) -> frozenset[str]:
        """Those whose builders its script uses."""
        return frozenset(source.members_of(source.ops, self.script().items))

    @functools.cached_property
    def text(self) -> str:
        return self.script().text()

    def _differs_plainly(self, other: "Example") -> bool:
        """Quicker than making the texts, and enough to tell most examples of an op apart."""
        mine, theirs = {**self.attrs, **self.inputs}, {**other.attrs, **other.inputs}
        differing = (name for name in mine if mine[name] is not theirs[name])
        return mine.keys() != theirs.keys() or any(source.text(mine[n]) != source.text(theirs[n]) for n in differing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Example) and not self._differs_plainly(other) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.op)


def written(value: Any, where: str) -> Any:
    """An expression that makes such a value again. `where` begins the message, if there is none."""
    if isinstance(value, Source) or type(value) in _PLAIN:
        return value
    if isinstance(value, list | tuple):
        return [written(item, where) for item in _limited(value, len(value), where)]
    if isinstance(value, tf.DType):
        return getattr(source.tf, value.name)
    if isinstance(value, tf.TensorShape):
        return value.as_list() if value.rank is not None else source.tf.TensorShape(None)
    if isinstance(value, np.generic):
        return written(np.asarray(value), where)
    if isinstance(value, np.ndarray):
        dtype = "object" if value.dtype.kind in "SU" else value.dtype.name
        return _array(source.np.array, _limited(value, value.size, where), dtype)
    if isinstance(value, tf.Variable):
        return source.tf.Variable(written(value.read_value(), where))
    if isinstance(value, tf.SparseTensor):
        return source.tf.SparseTensor(*written([value.indices, value.values, value.dense_shape], where))
    if isinstance(value, tf.RaggedTensor):
        return source.tf.RaggedTensor.from_row_splits(*written([value.values, value.row_splits], where))
    if isinstance(value, tf.Tensor) and not tf.is_symbolic_tensor(value) and value.dtype.is_numpy_compatible:
        return constant(_limited(np.asarray(value), np.size(value), where), value.dtype)
    if inspect.isfunction(value) and value.__qualname__.isidentifier() and value.__module__ != "__main__":
        name, module = value.__name__, value.__module__
        return Imported(name, f"from {module} import {name}", module, name)
    raise CheckError(
        f"{where} is {_text.brief(value)}, which no script can spell out. Give plain values, arrays, eager tensors or "
        "variables; for anything else, a function at the top of a module that can be imported."
    )


def constant(array: NDArray[Any], dtype: tf.DType) -> Any:
    return _array(source.tf.constant, array, getattr(source.tf, dtype.name))


def listed(array: NDArray[Any]) -> Any:
    """Nested lists of Python values, which convert back to the same array."""
    array = _tf.without_quantized_dtype(array)
    if array.dtype == np.float32:
        array = array.astype(str).astype(float)  # 0.2, not 0.20000000298
    return array.tolist()


def _array(maker: Any, array: NDArray[Any], dtype: Any) -> Any:
    if array.size:
        return maker(listed(array), dtype)
    return (source.np if maker._parts[0] is source.np else source.tf).zeros(list(array.shape), dtype)


def _limited(value: Any, size: int, where: str) -> Any:
    if size > MAX_ELEMENTS:
        raise CheckError(f"{where} has {size:,} elements; an example may have {MAX_ELEMENTS:,} in one value.")
    return value
