"""Calls that are known to kill the interpreter, and the way around each.

Two tables, by op. A wrong shape is refused before dispatch; a valid call takes a detour through
native ops that give its result.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops import _shapes, _spec, _tf, _values
from dynops._errors import AttrError, ShapeError
from dynops._plan import Plan
from dynops._rules import Shape

# Ops whose eager kernels crash on a shape that their shape function refuses, with their siblings. It
# is no gate for all ops, because it is slow and refuses some calls that kernels run.
SHAPE_CHECKED = frozenset(
    {
        "Conv2DBackpropFilter",
        "Conv2DBackpropFilterV2",
        "Conv2DBackpropInput",
        "Conv2DBackpropInputV2",
        "Conv3DBackpropFilterV2",
        "Conv3DBackpropInputV2",
        "DepthwiseConv2dNativeBackpropFilter",
        "DepthwiseConv2dNativeBackpropInput",
        "RaggedGather",
    }
)


def _check_partitions(plan: Plan, shapes: Sequence[Shape]) -> None:
    for position, (kind, shape) in enumerate(zip(plan.attrs["row_partition_types"], shapes[3:])):
        if kind != b"FIRST_DIM_SIZE" and shape is not None and len(shape) != 1:
            raise ShapeError(
                f"{plan.spec.name}: 'row_partition_tensors'[{position}] must be a vector, "
                f"but has shape {_shapes.show(shape)}."
            )


def _check_ragged_ranks(plan: Plan, shapes: Sequence[Shape]) -> None:
    """The shape function expects indices of rank `output - params + 1`, and fails in C++ if that is negative."""
    params, output = plan.attrs["PARAMS_RAGGED_RANK"], plan.attrs["OUTPUT_RAGGED_RANK"]
    if output < params - 1:
        raise AttrError(
            f"{plan.spec.name}: 'OUTPUT_RAGGED_RANK' is {output} but 'params_nested_splits' has {params} tensors; "
            f"it must be {params - 1} plus the rank of 'indices'."
        )


# Inputs of which the op's shape function reads a dim without asking for the rank. A scalar crashes it.
_COMBINER = "XlaSparseDenseMatmulCustomCombinerOnTcGradWith{}CsrInput"
_NO_SCALARS = {
    "BoostedTreesAggregateStats": ["node_ids"],
    "BoostedTreesExampleDebugOutputs": ["bucketized_features"],
    "BoostedTreesPredict": ["bucketized_features"],
    "BoostedTreesTrainingPredict": ["bucketized_features"],
    "FakeQuantWithMinMaxVarsPerChannelGradient": ["inputs"],
    "XlaSparseGradientsStack": ["unstacked_gradients"],
    _COMBINER.format(""): ["activation_gradients", "tables"],
    **{
        _COMBINER.format(f"{optimizer}And"): ["activation_gradients", "embedding_table"]
        for optimizer in ("Adagrad", "AdagradMomentum", "Adam", "Ftrl", "Sgd")
    },
}


def _check_no_scalars(plan: Plan, shapes: Sequence[Shape]) -> None:
    for member, shape in zip(plan.members, shapes):
        if shape is not None and not shape and member.arg.name in _NO_SCALARS[plan.spec.name]:
            raise ShapeError(f"{plan.spec.name}: {member.label} must not be a scalar.")


# Mistakes that the op's shape function does not refuse. Each check takes the flat inputs' shapes.
SHAPE_CHECKS: dict[str, Callable[[Plan, Sequence[Shape]], None]] = {
    "RaggedTensorToTensor": _check_partitions,
    "RaggedGather": _check_ragged_ranks,
    **dict.fromkeys(_NO_SCALARS, _check_no_scalars),
}


class Detour(NamedTuple):
    """A composition that stands in for a kernel on the calls that would crash it."""

    at_risk: Callable[[Plan], bool]  # asked once for each signature
    needed: Callable[[Sequence[Any]], bool]  # asked on each call at risk, of the flat inputs
    body: Callable[[Plan, list[tf.Tensor]], list[tf.Tensor]]  # from flat inputs to flat outputs


def _may_be_strong(inputs: Sequence[Any]) -> bool:
    strong_hash = inputs[-2]
    if not isinstance(strong_hash, _tf.EagerTensor | bool):
        if _values.is_variable(_values.token(strong_hash)):
            return True
        strong_hash = tf.get_static_value(strong_hash)
    return strong_hash is None or bool(tf.make_ndarray(tf.make_tensor_proto(strong_hash)).any())


def _cross_as_sparse(plan: Plan, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """With a strong hash, passes the dense columns as sparse ones, after the others."""
    indices, values, shapes, dense, num_buckets, strong_hash, salt = _spec.group(plan.inputs, inputs)
    for position, column in enumerate(dense):
        if column.shape.rank not in (None, 2):
            raise ShapeError(
                f"{plan.spec.name}: 'dense_inputs'[{position}] must be a matrix, but has rank {column.shape.rank}."
            )

    def cross(**arguments: Any) -> list[tf.Tensor]:
        return list(tf.raw_ops.SparseCrossHashed(num_buckets=num_buckets, salt=salt, **arguments))

    def strong() -> list[tf.Tensor]:
        dense_shapes = [tf.shape(column, tf.int64) for column in dense]
        return cross(
            indices=indices + [tf.where(tf.ones(shape, tf.bool)) for shape in dense_shapes],
            values=values + [tf.reshape(column, [-1]) for column in dense],
            shapes=shapes + dense_shapes,
            dense_inputs=[],
            strong_hash=True,
        )

    def weak() -> list[tf.Tensor]:  # the kernel is safe here, and hashes dense and sparse integers differently
        return cross(indices=indices, values=values, shapes=shapes, dense_inputs=dense, strong_hash=False)

    return list(tf.cond(tf.reshape(strong_hash, []), strong, weak))


DETOURS = {
    # The keyed hash of an int64 dense column takes each value for an address.
    "SparseCrossHashed": Detour(lambda plan: tf.int64 in plan.attrs["dense_types"], _may_be_strong, _cross_as_sparse),
    # oneDNN's kernel crashes on an empty input.
    "Dequantize": Detour(
        lambda plan: True,
        lambda inputs: 0 in (_shapes.static(inputs[0]) or ()),
        lambda plan, inputs: [tf.zeros(tf.shape(inputs[0]), plan.attrs["dtype"])],
    ),
}
