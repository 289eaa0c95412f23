"""Control flow, functions, identities, debugging, and ops between devices."""

from dynops._oplib.example_kit import example, noted, purpose
from dynops._oplib.scripts.source import ops, tf

_X = [1.0, 2.0]

example("If StatelessIf", True, [3.0, 1.0], then_branch=lambda a, b: a + b, else_branch=lambda a, b: a - b)
purpose("If", "Runs one of two functions, depending on a condition: an if-else branch in a graph.")
purpose("StatelessIf", "Runs one of two functions without side effects, depending on a condition.")

example("Case StatelessCase", 1, [3.0], branches=[lambda x: x + 1.0, lambda x: x * 10.0, lambda x: x * x])
purpose("Case", "Runs one of several functions, chosen by an index, like a switch statement.")
purpose("StatelessCase", "Runs one of several functions without side effects, chosen by an index.")

example(
    "While StatelessWhile",
    [1, 1],
    cond=lambda i, product: i < 5,
    body=lambda i, product: [i + 1, product * i],
    remark="The product of 1, 2, 3 and 4.",
)
purpose(
    "While", "Repeats a function for as long as a condition holds: a while loop in a graph, which iterates until done."
)
purpose("StatelessWhile", "Repeats a function without side effects for as long as a condition holds.")

example("For", 1, 5, 1, [1], body=lambda i, product: product * i, remark="The product of 1, 2, 3 and 4.")
purpose(
    "For",
    "Calls a function once for each index in a range, passing its state on: a for loop with a fixed number of "
    "iterations.",
)

example("PartitionedCall StatefulPartitionedCall", [3.0, 4.0], f=lambda a, b: tf.sqrt(a * a + b * b))
purpose("PartitionedCall", "Calls a traced function without side effects, which may span several devices.")
purpose(
    "StatefulPartitionedCall", "Calls a traced function that may have side effects, as a call of a tf.function does."
)

example("RemoteCall", "/job:localhost/replica:0/task:0/device:CPU:0", [3.0], f=lambda x: x * x)
purpose("RemoteCall", "Runs a function on another device or worker, and returns its results.")

example("MapDefun", [[[1.0, 2.0], [3.0, 4.0]]], [], f=lambda row: tf.reduce_sum(row), remark="f is called on each row.")
purpose(
    "MapDefun", "Applies a function to each row of some tensors, and stacks the results (np.apply_along_axis, vmap)."
)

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
purpose("BatchFunction", "Joins concurrent requests into one batch for a function, as a model server does.")

example("ToBool", [0.0], remark="Only a scalar is judged by its value; any other tensor by whether it has elements.")
purpose("ToBool", "Judges a tensor as true or false, in the way that If and While judge their condition.")

example("Merge", [_X], remark="In a v1 graph, it hands on whichever input arrives.")
purpose("Merge", "Hands on whichever input is available, where the branches of a TensorFlow 1 conditional meet.")

example("LoopCond", True, remark="It marks the condition of a v1 loop.")
purpose("LoopCond", "Marks the condition of a TensorFlow 1 while loop.")

example("NoOp ControlTrigger", remark="It does nothing. In a graph, it gathers control dependencies.")
purpose("NoOp", "Does nothing; in a graph it groups other ops through its control dependencies.")
purpose(
    "ControlTrigger",
    "Does nothing, but fires in a TensorFlow 1 graph even if its control inputs are in a branch that was not taken.",
)

example("FakeParam", dtype=tf.float32, shape=[0], remark="It stands in a branch for what only the other one computes.")
purpose("FakeParam", "Stands in one branch of a conditional for a value that only the other branch computes.")

example("DeviceIndex", device_names=["GPU", "CPU"], remark="The place in the list of the device that it runs on.")
purpose("DeviceIndex", "Tells which type of device, such as CPU or GPU, it is running on.")

example("SyncDevice", remark="It returns when the device has done all that it was given.")
purpose(
    "SyncDevice", "Waits until a device has finished all its pending work, as before a timing (torch.cuda.synchronize)."
)

example("Timestamp", remark="Seconds since 1970.")
purpose("Timestamp", "Gets the current time from the clock, in seconds since 1970 (time.time).")


example("Identity Snapshot DeepCopy Copy CopyHost GuaranteeConst DebugGradientIdentity", _X, remark="The same values.")
purpose("Identity", "Returns its input unchanged, as to give a tensor a name or a control dependency.")
purpose("Snapshot DeepCopy", "Makes a copy of a tensor that has memory of its own (np.copy, torch.clone).")
purpose("Copy CopyHost", "Hands a tensor to the TensorFlow 1 debugger, as a copy if that is watching.")
purpose("GuaranteeConst", "Promises the runtime that a tensor never changes, and returns it as it is.")
purpose(
    "DebugGradientIdentity",
    "Returns its input, and lets the TensorFlow 1 debugger see the gradient that flows through it.",
)

example("IdentityN", [_X, "any dtype"])
purpose("IdentityN", "Returns a list of tensors unchanged, as to give them one custom gradient.")

example("StopGradient", _X, remark="The same values, through which no gradient flows.")
purpose(
    "StopGradient",
    "Blocks backpropagation through a value, which training then treats as a constant, as to freeze part of a network"
    " (torch's detach).",
)

example("PreventGradient", _X, message="not here", remark="The same values. Asking for their gradient is an error.")
purpose("PreventGradient", "Returns its input, and makes it an error to differentiate through it.")

example("EnsureShape", _X, shape=[None], remark="The same values, or an error if they have another shape.")
purpose("EnsureShape", "Checks at run time that a tensor has the expected shape, and raises an error if not.")

example("PlaceholderWithDefault", _X, shape=[None], remark="In a session, another value may be fed in its place.")
purpose(
    "PlaceholderWithDefault",
    "Makes an input of a graph that a session may feed, and that otherwise has a default value.",
)

example("CheckNumerics CheckNumericsV2", _X, message="weights", remark="The same values, or an error on NaN or Inf.")
purpose("CheckNumerics", "Raises an error if a tensor contains NaN or infinity, as to debug a loss that blows up.")
purpose(
    "CheckNumericsV2", "Raises an error if a tensor contains NaN or infinity, and tells the signs of the infinities."
)

example("Assert", tf.reduce_all(tf.constant(_X) > 0), ["must be positive:", _X])
purpose("Assert", "Fails with an error message if a condition is false, to check at run time that an assumption holds.")

example("Print", _X, [_X], message="weights: ")
purpose("Print", "Logs some tensors to stderr as a side effect, and returns its input; PrintV2 is the newer op.")

example("PrintV2", "one line", output_stream="stdout")
purpose("PrintV2", "Prints a message to the console or a log while a graph runs, as to show a value for debugging.")

_FLAWED = [1.0, float("nan"), float("inf")]
example(
    "DebugIdentity DebugIdentityV2 DebugIdentityV3",
    _X,
    tensor_name="x:0",
    remark="The same values, sent to any debug_urls too.",
)
purpose("DebugIdentity DebugIdentityV2 DebugIdentityV3", "Returns its input, and sends it to TensorFlow's debugger.")

example("DebugNanCount", _FLAWED, tensor_name="x:0")
_COUNTS = (
    "After a 1 and the size come the counts of NaN, -Inf, negatives, zeros, positives and Inf; "
    "then the minimum, the maximum, the mean, the variance, the dtype, the rank and the shape."
)
example("DebugNumericSummary", _FLAWED, tensor_name="x:0", remark=_COUNTS)
purpose("DebugNanCount", "Counts the NaNs in a tensor, for TensorFlow's debugger.")
purpose(
    "DebugNumericSummary DebugNumericSummaryV2",
    "Summarizes a tensor's health for TensorFlow's debugger, with counts of its NaNs and infinities.",
)

example("DebugNumericSummaryV2", _FLAWED, tensor_debug_mode=noted(3, "id, size, and how many -Inf, Inf and NaN"))
for _mode in (2, 4, 5, 8):
    example("DebugNumericSummaryV2", _FLAWED, tensor_debug_mode=_mode)

_SPEC = noted(b"", "a serialized description of the type, which both ops must be given")
example("CompositeTensorVariantFromComponents", [_X, [0, 2]], metadata=_SPEC)
purpose("CompositeTensorVariantFromComponents", "Packs the parts of an extension type into one variant scalar.")

example(
    "CompositeTensorVariantToComponents",
    ops.CompositeTensorVariantFromComponents(metadata=b"")([_X, [0, 2]]),
    metadata=b"",
    Tcomponents=[tf.float32, tf.int32],
)
purpose("CompositeTensorVariantToComponents", "Unpacks a variant scalar into the parts of an extension type.")


_ALONE = "With a group of one, this returns at once. In a larger one, each device makes the same call."
_GROUP = {"group_size": 1, "group_key": 71, "remark": _ALONE}
_SUM = {"merge_op": "Add", "final_op": "Id"}
example("CollectiveReduce", _X, **_GROUP, instance_key=1, **_SUM, subdiv_offsets=[0])
purpose(
    "CollectiveReduce CollectiveReduceV2",
    "Sums or averages a tensor across devices or workers in distributed training, and gives each the result "
    "(all_reduce).",
)

example("CollectiveReduceV2", _X, **_GROUP, instance_key=2, **_SUM)
example("CollectiveGather", _X, **_GROUP, instance_key=3, shape=[2])
purpose(
    "CollectiveGather CollectiveGatherV2",
    "Collects a tensor from every device or worker, and gives each the concatenation (all_gather).",
)

example("CollectiveGatherV2", _X, **_GROUP, instance_key=4)
example("CollectiveBcastSend", _X, **_GROUP, instance_key=5, shape=[2])
purpose(
    "CollectiveBcastSend CollectiveBcastSendV2",
    "Broadcasts a tensor from one device or worker to all the others in its group.",
)

example("CollectiveBcastSendV2", _X, **_GROUP, instance_key=6)
example("CollectiveAllToAllV2", [_X], **_GROUP, instance_key=7)
purpose("CollectiveAllToAllV2", "Exchanges slices of a tensor among all the devices of a group (all_to_all).")

example("CollectiveAssignGroupV2", [[0, 1], [2, 3]], 2, 100, remark="Device 2 is in the second group of two.")
purpose("CollectiveAssignGroupV2", "Works out the size and the key of the collective group that a device belongs to.")
