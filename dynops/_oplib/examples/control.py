"""Control flow, functions, identities, debugging, and ops between devices."""

from dynops._examples.source import ops, tf
from dynops._oplib.examples.kit import example, noted

_X = [1.0, 2.0]

example("If StatelessIf", True, [3.0, 1.0], then_branch=lambda a, b: a + b, else_branch=lambda a, b: a - b)
example("Case StatelessCase", 1, [3.0], branches=[lambda x: x + 1.0, lambda x: x * 10.0, lambda x: x * x])
example(
    "While StatelessWhile",
    [1, 1],
    cond=lambda i, product: i < 5,
    body=lambda i, product: [i + 1, product * i],
    remark="The product of 1, 2, 3 and 4.",
)
example("For", 1, 5, 1, [1], body=lambda i, product: product * i, remark="The product of 1, 2, 3 and 4.")
example("PartitionedCall StatefulPartitionedCall", [3.0, 4.0], f=lambda a, b: tf.sqrt(a * a + b * b))
example("RemoteCall", "/job:localhost/replica:0/task:0/device:CPU:0", [3.0], f=lambda x: x * x)
example("MapDefun", [[[1.0, 2.0], [3.0, 4.0]]], [], f=lambda row: tf.reduce_sum(row), remark="f is called on each row.")
example(
    "BatchFunction",
    [_X],
    [],
    f=lambda batch: batch * 10.0,
    num_batch_threads=1,
    max_batch_size=4,
    batch_timeout_micros=1000,
    remark="Calls that other threads make within a millisecond are joined into one batch.",
)
example("ToBool", [0.0], remark="Only a scalar is judged by its value; any other tensor by whether it has elements.")
example("Merge", [_X], remark="In a v1 graph, it hands on whichever input arrives.")
example("LoopCond", True, remark="It marks the condition of a v1 loop.")
example("NoOp ControlTrigger", remark="It does nothing. In a graph, it gathers control dependencies.")
example("FakeParam", dtype=tf.float32, shape=[0], remark="It stands in a branch for what only the other one computes.")
example("DeviceIndex", device_names=["GPU", "CPU"], remark="The place in the list of the device that it runs on.")
example("SyncDevice", remark="It returns when the device has done all that it was given.")
example("Timestamp", remark="Seconds since 1970.")

example("Identity Snapshot DeepCopy Copy CopyHost GuaranteeConst DebugGradientIdentity", _X, remark="The same values.")
example("IdentityN", [_X, "any dtype"])
example("StopGradient", _X, remark="The same values, through which no gradient flows.")
example("PreventGradient", _X, message="not here", remark="The same values. Asking for their gradient is an error.")
example("EnsureShape", _X, shape=[None], remark="The same values, or an error if they have another shape.")
example("PlaceholderWithDefault", _X, shape=[None], remark="In a session, another value may be fed in its place.")
example("CheckNumerics CheckNumericsV2", _X, message="weights", remark="The same values, or an error on NaN or Inf.")
example("Assert", tf.reduce_all(tf.constant(_X) > 0), ["must be positive:", _X])
example("Print", _X, [_X], message="weights: ")
example("PrintV2", "one line", output_stream="stdout")
_FLAWED = [1.0, float("nan"), float("inf")]
example(
    "DebugIdentity DebugIdentityV2 DebugIdentityV3",
    _X,
    tensor_name="x:0",
    remark="The same values, sent to any debug_urls too.",
)
example("DebugNanCount DebugNumericSummary", _FLAWED, tensor_name="x:0")
example("DebugNumericSummaryV2", _FLAWED, tensor_debug_mode=noted(3, "id, size, and how many -Inf, Inf and NaN"))
for _mode in (2, 4, 5, 8):
    example("DebugNumericSummaryV2", _FLAWED, tensor_debug_mode=_mode)

_SPEC = noted(b"", "a serialized description of the type, which both ops must be given")
example("CompositeTensorVariantFromComponents", [_X, [0, 2]], metadata=_SPEC)
example(
    "CompositeTensorVariantToComponents",
    ops.CompositeTensorVariantFromComponents(metadata=b"")([_X, [0, 2]]),
    metadata=b"",
    Tcomponents=[tf.float32, tf.int32],
)

_ALONE = "With a group of one, this returns at once. In a larger one, each device makes the same call."
_GROUP = {"group_size": 1, "group_key": 71, "remark": _ALONE}
_SUM = {"merge_op": "Add", "final_op": "Id"}
example("CollectiveReduce", _X, **_GROUP, instance_key=1, **_SUM, subdiv_offsets=[0])
example("CollectiveReduceV2", _X, **_GROUP, instance_key=2, **_SUM)
example("CollectiveGather", _X, **_GROUP, instance_key=3, shape=[2])
example("CollectiveGatherV2", _X, **_GROUP, instance_key=4)
example("CollectiveBcastSend", _X, **_GROUP, instance_key=5, shape=[2])
example("CollectiveBcastSendV2", _X, **_GROUP, instance_key=6)
example("CollectiveAllToAllV2", [_X], **_GROUP, instance_key=7)
example("CollectiveAssignGroupV2", [[0, 1], [2, 3]], 2, 100, remark="Device 2 is in the second group of two.")
