"""Ops whose attrs hold functions or constants, from which builders read dtypes."""

import functools
import operator

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import DTypeError
from dynops._core.schema.records import Builders, Callee
from dynops._oplib.builds import scalars
from dynops._oplib.entry import library
from dynops._repairs.terms.vocabulary import attr, least, rank, result_shape, when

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

_TRUTHS = (tf.bool, tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.float32, tf.float64, tf.string)
library("If StatelessIf").require(
    when(rank("cond") == 0, functools.reduce(operator.or_, (attr("Tcond") == dtype for dtype in _TRUTHS))),
    why="The kernel ends the process on any other.",
    wording=f"a scalar 'cond' must be of {_text.listing(dtype.name for dtype in _TRUTHS)}",
    error=DTypeError,
)
library("While StatelessWhile").require(
    least(result_shape("cond")) <= 0,
    why="Any other tensor counts as true while it has elements, so the loop would never end.",
    wording="'cond' must return a scalar",
)
