"""Queues, staging areas, stacks, TensorArrays, accumulators and mutexes."""

from typing import Any

from dynops._oplib.example_kit import NEW_NAME, example, inst, int64, noted, purpose
from dynops._oplib.scripts.source import Local, let, ops, tf

_INTS = {"component_types": [tf.int32]}


def _through(*components: Any, **types: Any) -> tuple[Any, ...]:
    taken = ops.QueueDequeueManyV2(**types or _INTS)(inst.handle(), 3)
    return ops.QueueEnqueueManyV2()(inst.handle(), list(components)), let("taken", taken)


example("FIFOQueueV2 RandomShuffleQueueV2", **_INTS, shapes=[[]], capacity=10, after=_through([1, 2, 3]))
purpose("FIFOQueueV2", "Makes a first-in, first-out queue, which passes tensors between threads.")
purpose("RandomShuffleQueueV2", "Makes a queue that gives out its elements in random order.")

example(
    "PriorityQueueV2",
    **_INTS,
    shapes=[[]],
    after=_through(int64([30, 10, 20]), [1, 2, 3], component_types=[tf.int64, tf.int32]),
    remark="Each element begins with an int64, and the one with the lowest comes out first.",
)
purpose(
    "PriorityQueueV2", "Makes a queue that gives out the element with the lowest priority number first, like a heap."
)

example(
    "PaddingFIFOQueueV2",
    **_INTS,
    shapes=[[None]],
    after=(
        ops.QueueEnqueueV2()(inst.handle(), [[1]]),
        ops.QueueEnqueueV2()(inst.handle(), [[2, 3]]),
        let("padded", ops.QueueDequeueManyV2(**_INTS)(inst.handle(), 2)),
    ),
)
purpose(
    "PaddingFIFOQueueV2",
    "Makes a first-in, first-out queue that pads elements of different sizes when it gives out a batch.",
)

_QUEUE = let("queue", tf.queue.FIFOQueue(10, tf.int32, shapes=[[]]), lambda queue: queue.enqueue_many([[1, 2, 3]]))
_HANDLE, _SIZE = _QUEUE.queue_ref, {"after": (let("size", Local("queue").size()),)}
example("QueueSizeV2 QueueIsClosedV2 QueueDequeueV2 QueueDequeueManyV2", _HANDLE, 2, **_INTS)
purpose("QueueSizeV2", "Tells how many elements a queue holds.")
purpose("QueueIsClosedV2", "Tells whether a queue has been closed.")
purpose("QueueDequeueV2", "Takes, or pops, the next element from a queue, and waits if there is none.")
purpose("QueueDequeueManyV2", "Takes a batch of exactly n elements from a queue, and waits until there are enough.")

example(
    "QueueDequeueUpToV2", _HANDLE, 5, **_INTS, before=(_QUEUE.close(),), remark="A closed queue gives what is left."
)
purpose("QueueDequeueUpToV2", "Takes a batch of n elements from a queue, or what is left once it is closed.")

example("QueueEnqueueV2", _HANDLE, [4], **_SIZE)
purpose("QueueEnqueueV2", "Puts, or pushes, one element into a queue, and waits if that is full.")

example("QueueEnqueueManyV2", _HANDLE, [[4, 5]], **_SIZE)
purpose("QueueEnqueueManyV2", "Puts each row of a batch into a queue.")

example("QueueCloseV2", _HANDLE, after=(let("is_closed", Local("queue").is_closed()),))
purpose("QueueCloseV2", "Closes a queue, so that nothing more can be put in.")


def _area(prefix: str, name: str, dtypes: list[Any], *staged: Any) -> dict[str, Any]:
    """A staging area is known by its name alone, so each example empties it first."""
    attrs = {"dtypes": dtypes, "shared_name": name}
    steps = [getattr(ops, f"{prefix}Clear")(**attrs)()]
    steps += [getattr(ops, f"{prefix.replace('Stage', '')}Stage")(**attrs)(*inputs) for inputs in staged]
    return {**attrs, "before": tuple(steps)}


_STAGED = _area("Stage", "area", [tf.float32], [[1.5]], [[2.5]])
_COUNTED = {"after": (let("size", ops.StageSize(dtypes=[tf.float32], shared_name="area")()),)}
example("StageSize StagePeek Unstage", 1, **_STAGED)
purpose("StageSize", "Tells how many elements a staging area holds.")
purpose("StagePeek", "Reads an element of a staging area without removing it.")
purpose("Unstage", "Takes the oldest element out of a staging area.")

example("Stage StageClear", [3.5], **_STAGED, **_COUNTED)
purpose("Stage", "Puts tensors into a staging area, a light queue that holds them ready on a device.")
purpose("StageClear", "Empties a staging area.")

for _map, _name in (("Map", "map"), ("OrderedMap", "ordered")):
    _STAGED = _area(_map, _name, [tf.float32], [7, [0], [1.5]], [3, [0], [2.5]])
    _COUNTED = {"after": (let("size", getattr(ops, f"{_map}Size")(dtypes=[tf.float32], shared_name=_name)()),)}
    _PARTS = noted([0], "which parts of the tuple")
    example(f"{_map}Size {_map}Peek {_map}Unstage {_map}UnstageNoKey", key=7, indices=_PARTS, **_STAGED)
    example(f"{_map}Stage {_map}Clear", 5, _PARTS, [3.5], **_STAGED, **_COUNTED)
    _HALF = _area(_map, f"{_name}_of_pairs", [tf.float32, tf.string], [7, [0], [1.5]])
    example(f"{_map}IncompleteSize", **_HALF, remark="Key 7 has only the first of its two parts.")
purpose("MapSize OrderedMapSize", "Tells how many complete elements a staging area with keys holds.")
purpose("MapPeek OrderedMapPeek", "Reads the element under a key in a staging area, without removing it.")
purpose("MapUnstage OrderedMapUnstage", "Takes the element under a key out of a staging area.")
purpose("MapUnstageNoKey", "Takes any one element, with its key, out of a staging area.")
purpose("OrderedMapUnstageNoKey", "Takes the element with the lowest key out of a staging area.")
purpose("MapStage OrderedMapStage", "Puts tensors into a staging area under an integer key.")
purpose("MapClear OrderedMapClear", "Empties a staging area with keys.")
purpose(
    "MapIncompleteSize OrderedMapIncompleteSize",
    "Tells how many elements of a staging area still lack some of their parts.",
)


_FLOAT = {"elem_type": tf.float32}
_STACK = let("stack", ops.StackV2(**_FLOAT)(10), lambda stack: ops.StackPushV2()(stack, [1.0, 2.0]))
example(
    "StackV2",
    10,
    **_FLOAT,
    after=(ops.StackPushV2()(inst.handle(), [1.0, 2.0]), let("top", ops.StackPopV2(**_FLOAT)(inst.handle()))),
)
purpose("StackV2", "Makes a last-in, first-out stack, on which TensorFlow 1 loops keep values for their backward pass.")

example("StackPopV2 StackCloseV2", _STACK, **_FLOAT)
purpose("StackPopV2", "Takes the top tensor off a last-in, first-out stack.")
purpose("StackCloseV2", "Frees a last-in, first-out stack.")

example("StackPushV2", _STACK, [3.0, 4.0], after=(let("top", ops.StackPopV2(**_FLOAT)(Local("stack"))),))
purpose("StackPushV2", "Puts a tensor on top of a last-in, first-out stack.")


_FLOAT = {"dtype": tf.float32}
_ROWS = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
_ARRAY = let("array", ops.TensorArrayV3(**_FLOAT)(3))
_FLOW = let(
    "flow", noted(ops.TensorArrayScatterV3()(_ARRAY.handle, [0, 1, 2], _ROWS, _ARRAY.flow), "it orders the ops")
)
_SECOND = {"after": (let("second", ops.TensorArrayReadV3(**_FLOAT)(_ARRAY.handle, 1, inst.flow_out())),)}
example("TensorArrayV3", 3, **_FLOAT, after=(let("size", ops.TensorArraySizeV3()(inst.handle(), inst.flow())),))
purpose("TensorArrayV3", "Makes a TensorArray, in which a TensorFlow 1 loop stores a tensor for each step.")

example("TensorArrayWriteV3", _ARRAY.handle, 1, [3.0, 4.0], _ARRAY.flow, **_SECOND)
purpose("TensorArrayWriteV3", "Stores a tensor at an index of a TensorArray.")

example("TensorArrayScatterV3", _ARRAY.handle, [2, 0, 1], _ROWS, _ARRAY.flow, **_SECOND)
purpose("TensorArrayScatterV3", "Stores the rows of a tensor at given indices of a TensorArray.")

example("TensorArraySplitV3", _ARRAY.handle, [1.0, 2.0, 3.0, 4.0], [1, 2, 1], _ARRAY.flow, **_SECOND)
purpose("TensorArraySplitV3", "Cuts a tensor into pieces of given lengths, and stores them in a TensorArray.")

example("TensorArrayReadV3", _ARRAY.handle, 1, _FLOW, **_FLOAT)
purpose("TensorArrayReadV3", "Reads the tensor at an index of a TensorArray.")

example("TensorArrayGatherV3", _ARRAY.handle, [2, 0], _FLOW, **_FLOAT)
purpose("TensorArrayGatherV3", "Stacks the tensors at given indices of a TensorArray.")

example("TensorArrayConcatV3 TensorArraySizeV3 TensorArrayCloseV3", _ARRAY.handle, _FLOW, **_FLOAT)
purpose("TensorArrayConcatV3", "Joins all the tensors of a TensorArray along their first axis.")
purpose("TensorArraySizeV3", "Tells the length of a TensorArray.")
purpose("TensorArrayCloseV3", "Frees a TensorArray.")

example(
    "TensorArrayGradV3 TensorArrayGradWithShape",
    _ARRAY.handle,
    _FLOW,
    [2],
    source="gradients",
    after=(let("zeros", ops.TensorArrayReadV3(**_FLOAT)(inst.grad_handle(), 1, inst.flow_out())),),
    remark="An array of the same size, in which what is written adds up.",
)
purpose("TensorArrayGradV3", "Makes the array in which the gradients of a TensorArray add up.")
purpose(
    "TensorArrayGradWithShape",
    "Makes the array in which the gradients of a TensorArray add up, with more axes in front.",
)


_ADD = ops.ResourceAccumulatorApplyGradient()
_SUMS = {**_FLOAT, "shape": [2]}
_ACCUMULATOR = let(
    "sums",
    ops.ResourceConditionalAccumulator(**_SUMS, shared_name=NEW_NAME)(),
    lambda sums: _ADD(sums, noted(0, "the step"), [1.0, 2.0]),
    lambda sums: _ADD(sums, 0, [3.0, 6.0]),
)
_COUNTED = {"after": (let("count", ops.ResourceAccumulatorNumAccumulated()(Local("sums"))),)}
example(
    "ResourceConditionalAccumulator",
    **_SUMS,
    after=(let("count", ops.ResourceAccumulatorNumAccumulated()(inst.handle())),),
)
purpose(
    "ResourceConditionalAccumulator",
    "Makes an accumulator that collects gradients over several steps or workers, and drops stale ones.",
)

example("ResourceAccumulatorNumAccumulated ResourceAccumulatorTakeGradient", _ACCUMULATOR, 2, **_FLOAT)
purpose("ResourceAccumulatorNumAccumulated", "Tells how many gradients an accumulator has collected.")
purpose("ResourceAccumulatorTakeGradient", "Takes the average gradient out of an accumulator, once that has enough.")

example("ResourceAccumulatorApplyGradient", _ACCUMULATOR, 0, [5.0, 1.0], **_COUNTED)
purpose("ResourceAccumulatorApplyGradient", "Adds a gradient to an accumulator, unless it is stale.")

example(
    "ResourceAccumulatorSetGlobalStep",
    _ACCUMULATOR,
    5,
    after=(_ADD(Local("sums"), 4, [9.0, 9.0]), *_COUNTED["after"]),
    remark="From then on, a gradient of an earlier step is dropped.",
)
purpose("ResourceAccumulatorSetGlobalStep", "Sets the step before which an accumulator takes gradients as stale.")


_MUTEX = let("mutex", ops.MutexV2(shared_name=NEW_NAME)())
example("MutexV2", shared_name="door", remark="For MutexLock.")
purpose("MutexV2", "Makes a mutex, which lets only one thread at a time into a critical section.")

example("MutexLock", _MUTEX, remark="The mutex is held for as long as the tensor that this returns lives.")
purpose("MutexLock", "Waits for a mutex and locks it.")

example("ConsumeMutexLock", ops.MutexLock()(_MUTEX), remark="In a graph, the lock is held until this has run.")
purpose("ConsumeMutexLock", "Marks the point in a graph up to which a mutex stays locked.")
