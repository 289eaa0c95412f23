"""Variables, and the optimizers that change them."""

import tensorflow

from dynops._examples.source import let, ops, tf
from dynops._oplib.examples.kit import NEW_NAME, example, inst, int64, noted, ramp
from dynops._schema import registry

_VECTOR = let("variable", tf.Variable([1.0, 2.0, 3.0]))
_ROWS = let("variable", tf.Variable([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]))

example(
    "VarHandleOp",
    dtype=tf.float32,
    shape=[2],
    shared_name=NEW_NAME,
    after=(
        ops.AssignVariableOp()(inst.resource(), [1.0, 2.0]),
        let("value", ops.ReadVariableOp(dtype=tf.float32)(inst.resource())),
    ),
)
example("ReadVariableOp VariableShape VarIsInitializedOp", _VECTOR)
example("AssignVariableOp AssignAddVariableOp AssignSubVariableOp", _VECTOR, [10.0, 20.0, 30.0])
example("DisableCopyOnRead", _VECTOR, remark="After a sparse update, each read makes a copy. This ends that.")
example(
    "DestroyResourceOp",
    let(
        "handle",
        ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="doomed")(),
        lambda h: ops.AssignVariableOp()(h, 1.0),
    ),
    after=(let("is_there", ops.VarIsInitializedOp()(let("handle", None))),),
)
example("ResourceCountUpTo", let("counter", tf.Variable(0)), limit=3, remark="It returns the count so far, and adds 1.")
example("ResourceGather", _ROWS, [2, 0])
example("ResourceGather", let("variable", tf.Variable(ramp(3, 4))), [[1], [0], [3]], batch_dims=1)
example("ResourceGatherNd", _ROWS, noted([[2, 0], [0, 1]], "a row and a column for each element"))
example("ResourceStridedSliceAssign", _VECTOR, [0], [3], [2], [10.0, 30.0], remark="variable[0:3:2] = value")
for _kind in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Update"):
    example(f"ResourceScatter{_kind}", _ROWS, noted([2, 0], "which rows"), [[10.0, 2.0], [0.5, 4.0]])
    if _kind not in ("Mul", "Div"):
        example(f"ResourceScatterNd{_kind}", _ROWS, noted([[2, 0], [0, 1]], "a row and a column each"), [10.0, 0.5])
        example(f"ResourceScatterNd{_kind}", _ROWS, [[2], [0]], ramp(2, 2))

# The optimizers differ only in the names of their slots and their settings.
_SETTINGS = {
    "lr": 0.1,
    "alpha": 0.1,
    "epsilon": 1e-7,
    "l1": 0.0,
    "l2": 0.01,
    "l2_shrinkage": 0.0,
    "lr_power": -0.5,
    "global_step": int64(1),
    "logbase": 1.0,
    "sign_decay": 1.0,
    **dict.fromkeys(("rho", "momentum", "beta", "beta1"), 0.9),
    "beta2": 0.999,
    "beta1_power": noted(0.9, "beta1 to the power of the step"),
    "beta2_power": 0.999,
}
_SQUARES = ("ms", "gradient_squared_accumulator")  # they start above 0, as accum does where it sums squares
for _name in registry.listed():
    if _name.startswith(("ResourceApply", "ResourceSparseApply")):
        _is_sparse = "Sparse" in _name
        _start = [[1.0, 2.0], [3.0, 4.0]] if _is_sparse else [1.0, 2.0]
        _gradient = [[0.5, -1.0]] if _is_sparse else [0.5, -1.0]
        _inputs = _SETTINGS | {"grad": _gradient, "delta": _gradient, "indices": noted([1], "the rows of 'grad'")}
        _sums_squares = any(word in _name for word in ("Adagrad", "Ftrl"))
        for _arg in registry.get(_name).inputs:
            if _arg.dtype == tensorflow.resource.as_datatype_enum:
                _level = 0.1 if _arg.name in _SQUARES or (_arg.name == "accum" and _sums_squares) else 0.0
                _slot = [[_level] * 2] * 2 if _is_sparse else [_level] * 2
                _inputs[_arg.keyword] = let(_arg.name, tf.Variable(_start if _arg.name == "var" else _slot))
        example(_name, **_inputs, remark="One step, which changes the variables in place.")
