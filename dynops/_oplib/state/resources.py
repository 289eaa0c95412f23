"""Ops on variables, tables, lists and queues. The shape of a resource input here is that of its variable."""

from typing import Any

import tensorflow as tf

from dynops._core._errors import DTypeError
from dynops._core.schema import registry
from dynops._core.schema.records import Docs, Running
from dynops._oplib.builds import ASSUMES_RANK, ASSUMES_SIZE, DIES, UNKNOWN_DTYPE, before, scalars
from dynops._oplib.entry import after, instead_of, library
from dynops._oplib.gradient_kit import gradient_for
from dynops._repairs import variable_shapes
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import InPrograms
from dynops._repairs.terms.vocabulary import attr, declared, dim, held, length, rank, same, shape, size, values, when

_ONE_DTYPE = "The kernel takes the dtype of its variables on trust, and ends the process on another."
_SPARSE = (
    "Adadelta Adagrad AdagradDA AdagradV2 CenteredRMSProp Ftrl FtrlV2 KerasMomentum Momentum ProximalAdagrad "
    "ProximalGradientDescent RMSProp"
)
_DENSE = f"{_SPARSE} AdaMax Adam AdamWithAmsgrad AddSign GradientDescent PowerSign"
_SPARSE_OPTIMIZERS = [f"ResourceSparseApply{name}" for name in _SPARSE.split()]
_TRUSTING = [*_SPARSE_OPTIMIZERS, *(f"ResourceApply{name}" for name in _DENSE.split())]
_TRUSTING += [f"ResourceScatterNd{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max")]
_TRUSTING += ["ResourceStridedSliceAssign"]
for _spec in filter(None, map(registry.known, _TRUSTING)):
    _variables = (arg.name for arg in _spec.inputs if arg.dtype == tf.resource.as_datatype_enum)
    library(_spec.name).require(*(held(name) == attr("T") for name in _variables), why=_ONE_DTYPE, error=DTypeError)

_BY_ELEMENT = "The kernel writes to it for each element of 'var'."
library("ResourceApplyAdadelta").require(size("accum_update") >= size("var"), why=_BY_ELEMENT)
library("ResourceApplyAdamWithAmsgrad").require(size("vhat") >= size("var"), why=_BY_ELEMENT)
scalars("ResourceApplyAddSign ResourceApplyPowerSign", "sign_decay")

_BATCH = attr("batch_dims")
library("ResourceGather").require(
    when(_BATCH > 0, rank("resource") > _BATCH),
    when(_BATCH > 0, same(shape("resource")[:_BATCH], shape("indices")[:_BATCH])),
    why="The kernel works out offsets from the batch dims, without comparing them.",
)
_FITS = size("updates") * dim("resource", 0) == size("indices") * size("resource")
library(*(f"ResourceScatter{kind}" for kind in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"))).require(
    when((rank("updates") > 0) & (size("indices") > 0), _FITS),
    why="The kernel compares only the ranks, and goes by the size of a row on one side.",
    wording="'updates' must be a scalar, or have a row of the variable for each index",
)
library("RngReadAndSkip").require(size("resource") <= 3, why="The kernel copies the whole state into three numbers.")

library("LookupTableImportV2").require(
    when(size("values") > 0, size("keys") > 0), why="The kernel reads a key for each value."
)
scalars("TensorListGetItem", "index")
library("TensorListConcatV2").require(
    when(size("leading_dims") > 0, rank("leading_dims") == 1),
    values("leading_dims") >= 0,
    why="The kernel takes them for the lengths of the items that were never set, and ends the process.",
)
library("TensorListGather").require(
    rank("indices") == 1, why="The kernel flattens it, and a graph takes it for a vector.", in_graphs=True
)
library("CollectiveGather").require(size("input") > 0, why=ASSUMES_SIZE)
library("QueueDequeueManyV2").require(size("n") == 1, why=ASSUMES_SIZE, in_graphs=True)
scalars("ResourceAccumulatorApplyGradient", "local_step")
scalars("ResourceAccumulatorSetGlobalStep", "new_global_step")
scalars("ResourceAccumulatorTakeGradient", "num_required")

_QUEUES = "QueueDequeueV2 QueueDequeueManyV2 QueueDequeueUpToV2 QueueEnqueueV2 QueueEnqueueManyV2"
_AREAS = "Stage StagePeek Unstage MapStage MapPeek MapUnstage MapUnstageNoKey OrderedMapStage OrderedMapPeek"
_AREAS += " OrderedMapUnstage OrderedMapUnstageNoKey"
_GROUPS = "Reduce ReduceV2 Gather GatherV2 BcastSend BcastSendV2 AllToAllV2"
library(_QUEUES, _AREAS, *(f"Collective{name}" for name in _GROUPS.split())).add(Running(waits=True))
library("ResourceAccumulatorTakeGradient MutexLock").add(Running(waits=True))

if before("2.22"):
    library(*_SPARSE_OPTIMIZERS).require(rank("grad") >= rank("var"), why=ASSUMES_RANK)
    library("ResourceGather ResourceGatherNd").require(
        held("resource") == attr("dtype"), why=_ONE_DTYPE, error=DTypeError
    )
    scalars("MapUnstage OrderedMapUnstage", "key")
    library("MapUnstageNoKey OrderedMapUnstageNoKey").require(
        (values("indices") >= 0) & (values("indices") < length("dtypes")), why="They are places in the tuple."
    )
    library("QueueDequeueManyV2 QueueDequeueUpToV2").require(size("n") >= 1, why=ASSUMES_SIZE)
    library("CollectiveGatherV2").require((rank("input") > 0) & (size("input") > 0), why=ASSUMES_SIZE)
    library("TensorListScatterIntoExistingList").require(
        values("indices") >= 0, why="The kernel writes at these places in the list."
    )


@after("AssignVariableOp", (attr("validate_shape") == 0) & (same(declared("resource"), shape("value")) == 0))
def _reshaping(call: KernelCall) -> Any:
    """The kernel takes a value of any shape, which the requirements of later calls must know."""
    variable_shapes.distrust(call["resource"])
    return {}


@instead_of("LookupTableImportV2", when=rank("keys") == 0, in_programs=InPrograms.NEVER)
def _import_one(table_handle: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> Any:
    """A dense table ends the process on a scalar. Other tables take it, and no op tells which kind this is."""
    return tf.raw_ops.LookupTableImportV2(table_handle=table_handle, keys=keys[None], values=values[None])


@instead_of("StatefulRandomBinomial", when=attr("S") == tf.int64, cause=DIES)
def _binomial(resource: tf.Tensor, algorithm: tf.Tensor, shape: tf.Tensor, *rest: tf.Tensor, dtype: tf.DType) -> Any:
    """The kernel reads the shape as int32, whatever it is."""
    given = dict(zip(("counts", "probs"), rest), resource=resource, algorithm=algorithm, dtype=dtype)
    return tf.raw_ops.StatefulRandomBinomial(shape=tf.cast(shape, tf.int32), **given)


def _fits_the_list(call: KernelCall, given: tf.Tensor, words: str, start: int = 0) -> tf.Operation:
    """Asserts that a shape fits that of a list's items from an axis on. Only the list knows it, if anything does."""
    wanted = tf.raw_ops.TensorListElementShape(input_handle=call["input_handle"], shape_type=tf.int32)
    dims = tf.concat([tf.reshape(wanted, [-1]), given], 0)[: tf.size(given)]  # as many as are given, whatever is wanted
    agree = ((dims < 0) | (given < 0) | tf.equal(dims, given))[start:]
    fits = tf.equal(tf.rank(wanted), 0) | (tf.equal(tf.size(wanted), tf.size(given)) & tf.reduce_all(agree))
    message = f"{call.node.spec.name}: {words} must fit the shape of the items of the list."
    return tf.raw_ops.Assert(condition=fits, data=[message, given, wanted])


@after("TensorListScatterIntoExistingList", when=size("indices") > 0, in_programs=InPrograms.NEVER)
def _with_fitting_rows(call: KernelCall) -> Any:
    """The kernel takes rows of any shape, and stacking the list then damages memory."""
    with tf.control_dependencies([_fits_the_list(call, tf.shape(call["tensor"])[1:], "the rows of `tensor`")]):
        return {"output_handle": tf.identity(call["output_handle"])}


@after("TensorListConcat", when=attr("element_shape")[1] >= 0, in_programs=InPrograms.NEVER)
def _with_fitting_shape(call: KernelCall) -> Any:
    """The kernel sizes its result by the attr, and fills as much of it as the items have."""
    given = tf.constant([-1 if each is None else each for each in call.node.attrs["element_shape"]])
    with tf.control_dependencies([_fits_the_list(call, given, "`element_shape`", start=1)]):
        return {"tensor": tf.identity(call["tensor"])}


library(*(f"ResourceScatterNd{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max"))).allow(
    "bad_indices_policy", "", "DEFAULT", "ERROR", "IGNORE"
)
library("VariableShape").add(Running(reads_only_shapes=True))

library("TensorArrayScatter").add(Docs(replacement="TensorArrayScatterV3"))
library("TensorArrayConcat").add(Docs(replacement="TensorArrayConcatV3"))

library("Variable VariableV2").add(Docs(replacement="VarHandleOp"))
library("IsVariableInitialized").add(Docs(replacement="VarIsInitializedOp"))


@gradient_for("ResourceGather", when=attr("batch_dims") != 0)
def _gathered_by_batch(call: KernelCall, upstream: tf.Tensor) -> Any:
    """The registered gradient takes no notice of the batch dims."""
    zeros = tf.zeros(tf.raw_ops.VariableShape(input=call["resource"]), upstream.dtype)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(zeros)
        gathered = tf.gather(zeros, call["indices"], batch_dims=call["batch_dims"])
    return {"resource": tape.gradient(gathered, zeros, upstream)}


library("LookupTableExportV2").flaw("crash Tkeys Tvalues", UNKNOWN_DTYPE.format("a mutable table", "Tkeys or Tvalues"))
library("LookupTableImportV2").flaw("graph", "A graph takes only a vector of keys; a dense table exports a matrix.")
library("ResourceAccumulatorApplyGradient ResourceAccumulatorTakeGradient").flaw(
    "crash gradient dtype", UNKNOWN_DTYPE.format("an accumulator", "the gradient's")
)
library("TensorListGetItem").flaw("shape element_shape", "A graph trusts 'element_shape', and the kernel does not.")
