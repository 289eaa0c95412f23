"""Variables, and the optimizers that change them."""

import tensorflow

from dynops._core.schema import registry
from dynops._oplib.example_kit import NEW_NAME, example, inst, int64, noted, purpose, ramp
from dynops._oplib.scripts.source import let, ops, tf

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
purpose("VarHandleOp", "Creates a variable, the mutable state that holds a model's weights, and returns its handle.")

example("ReadVariableOp VariableShape VarIsInitializedOp", _VECTOR)
purpose("ReadVariableOp", "Reads the current value of a variable.")
purpose("VariableShape", "Gets the current shape of a variable, without reading its values.")
purpose("VarIsInitializedOp", "Checks whether a variable has been given a value.")

example("AssignVariableOp AssignAddVariableOp AssignSubVariableOp", _VECTOR, [10.0, 20.0, 30.0])
purpose("AssignVariableOp", "Sets a variable to a new value, overwriting the old one in place.")
purpose("AssignAddVariableOp", "Adds to a variable in place, as to increment a counter: v += x.")
purpose("AssignSubVariableOp", "Subtracts from a variable in place, as to decrement it: v -= x.")

example("DisableCopyOnRead", _VECTOR, remark="After a sparse update, each read makes a copy. This ends that.")
purpose("DisableCopyOnRead", "Stops a variable from being copied on each read, as it is after a sparse update.")

example(
    "DestroyResourceOp",
    let(
        "handle",
        ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="doomed")(),
        lambda h: ops.AssignVariableOp()(h, 1.0),
    ),
    after=(let("is_there", ops.VarIsInitializedOp()(let("handle", None))),),
)
purpose("DestroyResourceOp", "Deletes a resource, such as a variable or a table, and frees its memory.")

example("ResourceCountUpTo", let("counter", tf.Variable(0)), limit=3, remark="It returns the count so far, and adds 1.")
purpose("ResourceCountUpTo", "Increments a counter in a variable, and raises an error when it reaches a limit.")

example("ResourceGather", _ROWS, [2, 0])
purpose(
    "ResourceGather",
    "Picks rows of a variable by their indices without copying it whole, as an embedding lookup does (torch's "
    "Embedding).",
)

example("ResourceGather", let("variable", tf.Variable(ramp(3, 4))), [[1], [0], [3]], batch_dims=1)
example("ResourceGatherNd", _ROWS, noted([[2, 0], [0, 1]], "a row and a column for each element"))
purpose("ResourceGatherNd", "Picks elements of a variable at a list of coordinates.")

example("ResourceStridedSliceAssign", _VECTOR, [0], [3], [2], [10.0, 30.0], remark="variable[0:3:2] = value")
purpose("ResourceStridedSliceAssign", "Assigns to a slice of a variable in place: v[start:stop:step] = value.")

for _kind in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Update"):
    example(f"ResourceScatter{_kind}", _ROWS, noted([2, 0], "which rows"), [[10.0, 2.0], [0.5, 4.0]])
    if _kind not in ("Mul", "Div"):
        example(f"ResourceScatterNd{_kind}", _ROWS, noted([[2, 0], [0, 1]], "a row and a column each"), [10.0, 0.5])
        example(f"ResourceScatterNd{_kind}", _ROWS, [[2], [0]], ramp(2, 2))
purpose("ResourceScatterAdd", "Adds to some rows of a variable in place, by their indices.")
purpose("ResourceScatterSub", "Subtracts from some rows of a variable in place, by their indices.")
purpose("ResourceScatterMul", "Multiplies some rows of a variable in place, by their indices.")
purpose("ResourceScatterDiv", "Divides some rows of a variable in place, by their indices.")
purpose("ResourceScatterMin", "Lowers some rows of a variable in place to the given values, where those are smaller.")
purpose("ResourceScatterMax", "Raises some rows of a variable in place to the given values, where those are larger.")
purpose(
    "ResourceScatterUpdate",
    "Overwrites some rows of a variable in place, by their indices, as to update a few embeddings.",
)
purpose("ResourceScatterNdAdd", "Adds to the elements of a variable at a list of coordinates, in place.")
purpose("ResourceScatterNdSub", "Subtracts from the elements of a variable at a list of coordinates, in place.")
purpose(
    "ResourceScatterNdMin",
    "Lowers the elements of a variable at a list of coordinates to the given values, where those are smaller.",
)
purpose(
    "ResourceScatterNdMax",
    "Raises the elements of a variable at a list of coordinates to the given values, where those are larger.",
)
purpose("ResourceScatterNdUpdate", "Overwrites the elements of a variable at a list of coordinates, in place.")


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
purpose(
    "ResourceApplyAdaMax", "Updates weights by one step of the Adamax optimizer, a form of Adam with the infinity norm."
)
purpose("ResourceApplyAdadelta", "Updates weights by one step of the Adadelta optimizer.")
purpose("ResourceApplyAdagrad", "Updates weights by one step of the Adagrad optimizer.")
purpose(
    "ResourceApplyAdagradV2",
    "Updates weights by one step of the Adagrad optimizer, with an epsilon in the denominator.",
)
purpose(
    "ResourceApplyAdagradDA", "Updates weights by one step of Adagrad with dual averaging, for sparse linear models."
)
purpose("ResourceApplyAdam", "Updates weights by one training step of the Adam optimizer (torch.optim.Adam).")
purpose("ResourceApplyAdamWithAmsgrad", "Updates weights by one step of AMSGrad, a form of the Adam optimizer.")
purpose("ResourceApplyAddSign", "Updates weights by one step of the AddSign optimizer.")
purpose("ResourceApplyCenteredRMSProp", "Updates weights by one step of the centered RMSProp optimizer.")
purpose("ResourceApplyFtrl", "Updates weights by one step of the FTRL (follow the regularized leader) optimizer.")
purpose("ResourceApplyFtrlV2", "Updates weights by one step of the FTRL optimizer, with L2 shrinkage.")
purpose(
    "ResourceApplyGradientDescent",
    "Updates weights by one training step of plain stochastic gradient descent (SGD), with a learning rate.",
)
purpose(
    "ResourceApplyKerasMomentum",
    "Updates weights by one step of SGD with momentum, whose velocity includes the learning rate as in Keras.",
)
purpose(
    "ResourceApplyMomentum", "Updates weights by one step of SGD with momentum, plain or Nesterov's (torch.optim.SGD)."
)
purpose("ResourceApplyPowerSign", "Updates weights by one step of the PowerSign optimizer.")
purpose(
    "ResourceApplyProximalAdagrad", "Updates weights by one step of Adagrad with proximal L1 and L2 regularization."
)
purpose(
    "ResourceApplyProximalGradientDescent",
    "Updates weights by one step of gradient descent with proximal L1 and L2 regularization.",
)
purpose("ResourceApplyRMSProp", "Updates weights by one step of the RMSProp optimizer.")
purpose(
    "ResourceSparseApplyAdadelta", "Applies a step of Adadelta to only some rows of a variable, for a sparse gradient."
)
purpose(
    "ResourceSparseApplyAdagrad ResourceSparseApplyAdagradV2",
    "Applies a step of Adagrad to only some rows of a variable, for a sparse gradient.",
)
purpose(
    "ResourceSparseApplyAdagradDA", "Applies a step of Adagrad with dual averaging to only some rows of a variable."
)
purpose("ResourceSparseApplyCenteredRMSProp", "Applies a step of centered RMSProp to only some rows of a variable.")
purpose(
    "ResourceSparseApplyFtrl ResourceSparseApplyFtrlV2",
    "Applies a step of FTRL to only some rows of a variable, for a sparse gradient.",
)
purpose("ResourceSparseApplyKerasMomentum", "Applies a step of Keras' momentum to only some rows of a variable.")
purpose(
    "ResourceSparseApplyMomentum", "Applies a step of momentum to only some rows of a variable, for a sparse gradient."
)
purpose("ResourceSparseApplyProximalAdagrad", "Applies a step of proximal Adagrad to only some rows of a variable.")
purpose(
    "ResourceSparseApplyProximalGradientDescent",
    "Applies a step of proximal gradient descent to only some rows of a variable.",
)
purpose(
    "ResourceSparseApplyRMSProp", "Applies a step of RMSProp to only some rows of a variable, for a sparse gradient."
)
