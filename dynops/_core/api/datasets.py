"""The elements of the datasets that ops take and make, and `dynops.dataset`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import CheckError, DTypeError, ShapeError
from dynops._core.api.inst import Input, Inst
from dynops._core.dispatch.configured import makes_dataset
from dynops._core.schema.spec import show_shape

TYPES, SHAPES = "output_types", "output_shapes"
_INFERRED_TYPES = "Toutput_types"
_LABEL = "dynops_element_spec"  # on a handle that a builder made, since no op tells what is in a dataset


def label(result: Any, elements: Any) -> None:
    setattr(result._result if isinstance(result, Inst) else result, _LABEL, elements)


def elements_of(value: Any) -> Any:
    """The element spec of a dataset or of its handle; None if nothing tells."""
    value = value.tensor if isinstance(value, Input) else value
    if isinstance(value, tf.data.Dataset):
        return value.element_spec
    if isinstance(value, _tf.SymbolicTensor) and not hasattr(value, _LABEL):
        return _stated_by(value.op)
    return getattr(value, _LABEL, None)


def as_attrs(elements: Any) -> dict[str, Any]:
    """The two attrs, in normal form, that say as much of an element spec as a kernel needs."""
    flat = _tf.flat_specs(elements)
    shapes = (None if spec.shape.rank is None else tuple(spec.shape.as_list()) for spec in flat)
    return {TYPES: tuple(spec.dtype for spec in flat), SHAPES: tuple(shapes)}


def stated(attrs: Mapping[str, Any]) -> Any:
    """The elements that the two attrs describe, if both are there."""
    dtypes, shapes = attrs.get(TYPES, attrs.get(_INFERRED_TYPES)), attrs.get(SHAPES)
    return None if dtypes is None or shapes is None else _plain(dtypes, shapes)


def fitted(op: str, elements: Any, attrs: Mapping[str, Any]) -> Any:
    """The elements in their own structure, with the shapes that are set. What is set must not contradict them."""
    own = as_attrs(elements)
    dtypes, shapes = attrs.get(TYPES, own[TYPES]), attrs.get(SHAPES) or own[SHAPES]
    if dtypes != own[TYPES]:
        ours, theirs = (_text.brief([dtype.name for dtype in side]) for side in (own[TYPES], dtypes))
        raise DTypeError(f"{op}: the call gives {ours}, but attr '{TYPES}' is {theirs}.")
    if len(shapes) != len(dtypes) or not all(
        tf.TensorShape(a).is_compatible_with(b) for a, b in zip(shapes, own[SHAPES])
    ):
        ours, theirs = (_text.clip(", ".join(map(show_shape, side)), 200) for side in (own[SHAPES], shapes))
        raise ShapeError(f"{op}: the call gives the shapes {ours}, but attr '{SHAPES}' has {theirs}.")
    remaining = iter(shapes)

    def reshaped(spec: tf.TypeSpec) -> Any:
        taken = [next(remaining) for _ in _tf.flat_specs(spec)]
        return tf.TensorSpec(taken[0], spec.dtype, spec.name) if type(spec) is tf.TensorSpec else spec

    return tf.nest.map_structure(reshaped, elements)


def returned_by(function: Any) -> Any:
    """The spec of a concrete function's result. A sparse or ragged tensor comes out of one in its parts."""
    result = function.structured_outputs
    if any(isinstance(item, tf.SparseTensor | tf.RaggedTensor) for item in tf.nest.flatten(result)):
        return _plain(*zip(*((tensor.dtype, tensor.shape) for tensor in function.outputs)))
    return _tf.spec_of_element(tuple(result) if type(result) is list else result)


def common_spec(first: Any, second: Any) -> Any:
    """What covers both, or None. A bare handle may stand for a dataset."""
    if isinstance(first, tf.data.DatasetSpec) != isinstance(second, tf.data.DatasetSpec):
        first, second = (_tf.flat_specs(side)[0] for side in (first, second))
    return first.most_specific_common_supertype([second])


def with_rows_apart(value: Any) -> Any:
    """A dataset whose sparse and ragged tensors have a variant for each row, in place of one for the whole."""
    elements = elements_of(value)
    if elements is None or all(type(spec) is tf.TensorSpec for spec in tf.nest.flatten(elements)):
        return value
    return _tf.encoded_by_rows(value if isinstance(value, tf.data.Dataset) else dataset(tf.convert_to_tensor(value)))


def _plain(dtypes: Any, shapes: Any) -> Any:
    specs = tuple(map(tf.TensorSpec, shapes, dtypes))
    return specs[0] if len(specs) == 1 else specs


def _stated_by(operation: Any) -> Any:
    for types in (TYPES, _INFERRED_TYPES):
        try:
            return _plain(operation.get_attr(types), map(tf.TensorShape, operation.get_attr(SHAPES)))
        except ValueError:
            continue
    return None


@_tf.no_autograph
def dataset(inst: Any) -> tf.data.Dataset:
    """The `tf.data.Dataset` that a dataset op made.

    Args:
        inst: the op's Inst, or the handle that its builder returned.

    >>> handle = ops.RangeDataset()(start=0, stop=10, step=4)
    >>> [int(number) for number in dynops.dataset(handle)]
    [0, 4, 8]
    """
    is_inst = isinstance(inst, Inst)
    if is_inst and not makes_dataset(inst._spec):
        raise CheckError(f"dataset takes the Inst of an op that makes a dataset, which {inst._spec.name} does not.")
    handle = inst._result if is_inst else inst
    if not tf.is_tensor(handle) or handle.dtype != tf.variant:
        raise CheckError(f"dataset takes the Inst of a dataset op, not {_text.brief(inst)}.")
    elements = elements_of(handle)
    if elements is None and is_inst:
        elements = _stated_by(inst.op)
    if elements is None:
        raise CheckError(
            "dataset: nothing tells the elements of this handle. Pass an Inst that has output_types and output_shapes, "
            "or use tf.data.experimental.from_variant(handle, element_spec)."
        )
    return tf.data.experimental.from_variant(tf.convert_to_tensor(handle), elements)
