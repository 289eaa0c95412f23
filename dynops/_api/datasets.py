"""The elements of the datasets that ops take and make, and `dynops.dataset`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dynops import _text, _tf
from dynops._api.inst import Input, Inst, untraced
from dynops._errors import CheckError
from dynops._schema import records
from dynops._schema.spec import Spec

TYPES, SHAPES = "output_types", "output_shapes"
_LABEL = "dynops_element_spec"  # on a handle that a builder made, since no op tells what is in a dataset


def is_made_by(spec: Spec) -> bool:
    """Whether the op's one output is a dataset."""
    is_handle = [(arg.dtype, arg.is_list) for arg in spec.outputs] == [(tf.variant.as_datatype_enum, False)]
    return is_handle and ("Dataset" in spec.name or records.of(spec.name).builders.elements is not None)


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


def fitted(elements: Any, attrs: Mapping[str, Any]) -> Any:
    """The elements, unless the attrs that were set say otherwise."""
    stated = as_attrs(elements) | {name: attrs[name] for name in (TYPES, SHAPES) if name in attrs}
    return elements if stated == as_attrs(elements) else _plain(stated[TYPES], stated[SHAPES])


def _plain(dtypes: Any, shapes: Any) -> Any:
    specs = tuple(map(tf.TensorSpec, shapes, dtypes))
    return specs[0] if len(specs) == 1 else specs


def _stated_by(operation: Any) -> Any:
    for types in (TYPES, "Toutput_types"):
        try:
            return _plain(operation.get_attr(types), map(tf.TensorShape, operation.get_attr(SHAPES)))
        except ValueError:
            continue
    return None


@untraced
def dataset(inst: Any) -> tf.data.Dataset:
    """The `tf.data.Dataset` that a dataset op made, from its Inst or from the handle that a builder returned."""
    is_inst = isinstance(inst, Inst)
    if is_inst and not is_made_by(inst._spec):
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
