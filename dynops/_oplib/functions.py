"""Ops whose attrs hold functions or constants, from which builders read dtypes."""

import tensorflow as tf

from dynops._oplib.builds import scalars
from dynops._oplib.entry import library
from dynops._schema.records import Builders, Callee

_BRANCH = Callee("input", "Tout")

library("If StatelessIf").add(Builders(callees={"then_branch": _BRANCH, "else_branch": _BRANCH}))
library("Case StatelessCase").add(Builders(callees={"branches": _BRANCH}))
library("While StatelessWhile").add(
    Builders(
        callees={"cond": Callee("input"), "body": Callee("input", "T", feeds="input")},
        elements=lambda call: call.spec("input"),  # without output_shapes, a graph takes the first state's for the last
    )
)
library("For").add(
    Builders(callees={"body": Callee("input", "T", lambda call: [tf.TensorSpec([], tf.int32)], "input")})
)
library("PartitionedCall StatefulPartitionedCall").add(Builders(callees={"f": Callee("args", "Tout")}))
library("Const HostConst").add(Builders(typed_by={"value": "dtype"}))
scalars("RemoteCall", "target")
