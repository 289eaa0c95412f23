"""All of TensorFlow's private API that dynops uses: each import, and each private attribute behind a name."""

import contextlib
import ctypes
import importlib
import inspect
import operator
import traceback
import types
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import tensorflow as tf

try:
    from tensorflow.core.framework.attr_value_pb2 import AttrValue, NameAttrList
    from tensorflow.core.framework.node_def_pb2 import NodeDef
    from tensorflow.core.framework.op_def_pb2 import OpDef, OpList
    from tensorflow.core.framework.tensor_pb2 import TensorProto
    from tensorflow.core.framework.tensor_shape_pb2 import TensorShapeProto
    from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
    from tensorflow.python import _pywrap_tfe, pywrap_tfe
    from tensorflow.python.client.pywrap_tf_session import (
        TF_DeleteBuffer,
        TF_DeleteLibraryHandle,
        TF_GetAllOpList,
        TF_GetBuffer,
        TF_GetOpList,
        TF_LoadLibrary,
    )
    from tensorflow.python.client.session import BaseSession
    from tensorflow.python.data.ops.dataset_ops import normalize_to_dense as encoded_by_rows
    from tensorflow.python.data.util.nest import flatten as element_parts
    from tensorflow.python.data.util.nest import pack_sequence_as as element_of_parts
    from tensorflow.python.data.util.structure import from_compatible_tensor_list as from_flat
    from tensorflow.python.data.util.structure import get_flat_tensor_specs as flat_specs
    from tensorflow.python.data.util.structure import normalize_element as as_element
    from tensorflow.python.data.util.structure import to_tensor_list as to_flat
    from tensorflow.python.data.util.structure import type_spec_from_value as spec_of_element
    from tensorflow.python.eager import context
    from tensorflow.python.eager import execute as execution
    from tensorflow.python.eager.backprop import _MockOp as TapeOperation
    from tensorflow.python.eager.backprop import record_gradient
    from tensorflow.python.eager.context import Context
    from tensorflow.python.eager.core import _FallbackException as FallbackException
    from tensorflow.python.eager.core import _NotOkStatusException as NotOkStatusException
    from tensorflow.python.eager.core import _status_to_exception as status_to_exception
    from tensorflow.python.eager.execute import quick_execute as without_callbacks
    from tensorflow.python.eager.forwardprop import _jvp_function_cache as forward_mode_traces
    from tensorflow.python.eager.record import record_operation, stop_recording
    from tensorflow.python.framework import op_def_library
    from tensorflow.python.framework.composite_tensor import CompositeTensor
    from tensorflow.python.framework.func_graph import FuncGraph
    from tensorflow.python.framework.function_def_to_graph import function_def_to_graph
    from tensorflow.python.framework.kernels import get_all_registered_kernels, get_registered_kernels_for_op
    from tensorflow.python.framework.op_callbacks import add_op_callback, invoke_op_callbacks
    from tensorflow.python.framework.op_def_registry import get as get_op_def
    from tensorflow.python.framework.ops import _VALID_OP_NAME_REGEX as VALID_OP_NAME
    from tensorflow.python.framework.ops import _VALID_SCOPE_NAME_REGEX as VALID_SCOPE_NAME
    from tensorflow.python.framework.ops import (
        EagerTensor,
        SymbolicTensor,
        convert_to_tensor,
        get_collection_proto_type,
        get_default_graph,
    )
    from tensorflow.python.framework.ops import _gradient_registry as gradient_registry
    from tensorflow.python.framework.ops import get_gradient_function as gradient_function_of
    from tensorflow.python.framework.tensor_conversion_registry import get as conversions_for
    from tensorflow.python.framework.tensor_util import constant_value_as_shape
    from tensorflow.python.ops.control_flow_ops import XLAControlFlowContext
    from tensorflow.python.ops.handle_data_util import get_resource_handle_data, set_handle_data
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable, variable_accessed
    from tensorflow.python.ops.script_ops import _py_funcs
    from tensorflow.python.pywrap_tfe import TFE_Py_FastPathExecute as fast_path_execute
    from tensorflow.python.pywrap_tfe import TFE_Py_TapeSetIsEmpty as nothing_records
    from tensorflow.python.pywrap_tfe import TFE_Py_TapeSetPossibleGradientTypes as _possible_gradients
    from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState
    from tensorflow.python.types.core import Tensor as TensorLike
    from tensorflow.python.util._pywrap_kernel_registry import TryFindKernelClass as _kernel_class
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled as uses_onednn
    from tensorflow.python.util._pywrap_utils import IsDataTypeSupportedByOneDNNOnThisCPU as onednn_takes
    from tensorflow.python.util.dispatch import FALLBACK_DISPATCH_ATTR
    from tensorflow.python.util.tf_stack import extract_stack as mapped_stack

    ConcreteFunction: TypeAlias = tf.types.experimental.ConcreteFunction
    python_token = _py_funcs.insert  # for a PyFunc node; the function is held weakly
    ANONYMOUS_NAME = context.anonymous_name()
    # Of an eager tensor. Calling these is cheaper than looking the methods up.
    datatype_enum = EagerTensor._datatype_enum
    shape_tuple = EagerTensor._shape_tuple
    rank, size = EagerTensor._rank, EagerTensor._num_elements
    array_view = EagerTensor._numpy_internal  # on the CPU, of the tensor's own memory
except (ImportError, AttributeError) as error:
    raise ImportError(
        f"dynops cannot run on TensorFlow {tf.__version__}, which lacks a symbol it needs ({error}). "
        "It is tested on TensorFlow 2.16.2 and 2.22."
    ) from error

F = TypeVar("F", bound=Callable[..., Any])

# These are on the path of calls, so they are functions written in C.
op_callbacks = operator.attrgetter("_context._thread_local_data.op_callbacks")  # of the module `context`
enum_of_dtype = operator.attrgetter("_type_enum")
enum_of_value = operator.attrgetter("_dtype._type_enum")  # of a symbolic tensor or a resource variable
static_dims = operator.attrgetter("shape._dims")  # a tuple of ints and Nones, or None for an unknown rank
sparse_parts = operator.attrgetter("_indices", "_values", "_dense_shape")

is_ref_dtype = operator.attrgetter("_is_ref_dtype")
dataset_tensor = operator.attrgetter("_variant_tensor")
has_device_scope = operator.attrgetter("_device_function_stack._stack")  # of a graph
kernel_label_scope, attr_scope = tf.Graph._kernel_label_map, tf.Graph._attr_scope
unbatched_spec = operator.methodcaller("_unbatch")
has_control_scope = operator.attrgetter("_control_dependencies_stack")


def call_mode() -> Context | tuple[Context, str] | None:
    """A key for how calls run now: TensorFlow's context, marked if a tape is recording. None in a graph."""
    found = context._context or context.context()
    if not found._thread_local_data.is_eager:
        return None
    return found if nothing_records() else (found, "recorded")  # a tuple on each call would cost a hundredth of it


def add_op(
    graph: tf.Graph, op_type: str, inputs: Sequence[Any], name: str, attrs: dict[str, Any], op_def: Any = None
) -> tf.Operation:
    """Adds a node under the graph's ambient state. The dtypes of the inputs are taken on trust."""
    return graph._create_op_internal(op_type, inputs, None, (), name, attrs, op_def, bool(has_device_scope(graph)))


def announce(graph: tf.Graph, node: tf.Operation, attrs: dict[str, Any]) -> list[Any]:
    """Tells the op callbacks of a new node. Returns its outputs, or what they put in their place."""
    state = context.context()._thread_local_data
    replaced = None
    if state.op_callbacks and not state.invoking_op_callbacks:
        replaced = invoke_op_callbacks(
            node.type, tuple(node.inputs), attrs, tuple(node.outputs), op_name=node.name, graph=graph
        )
    return node.outputs if replaced is None else list(replaced)


@contextlib.contextmanager
def outside_all_scopes() -> Iterator[None]:
    """No graph, device, strategy or op callback of the caller's reaches a function that is traced in here."""
    state = context.context()._thread_local_data
    was_invoking = state.invoking_op_callbacks
    try:
        state.invoking_op_callbacks = True  # which keeps them from being told of nodes
        with tf.Graph().as_default(), context.eager_mode(), tf.device(None):
            yield
    finally:
        state.invoking_op_callbacks = was_invoking


def is_outside_all_scopes() -> bool:
    """Whether this thread is within `outside_all_scopes`, or within an op callback."""
    return bool(context.context()._thread_local_data.invoking_op_callbacks)


def graph_element(value: Any) -> Any:
    """The tensor or operation that an object stands for in a graph, or None."""
    return value._as_graph_element() if hasattr(value, "_as_graph_element") else None


def has_own_conversion(value: Any) -> bool:
    """Whether it has more than the conversion to a tensor that all objects have."""
    registered = {base for base, _ in conversions_for(type(value))} - {object, list, tuple, (list, tuple)}
    return bool(registered) or hasattr(type(value), "__tf_tensor__")


def variable_handle(variable: tf.Variable) -> tf.Tensor:
    """A variable's handle. Tapes and the function being traced are told of its use."""
    variable_accessed(getattr(variable, "_value", variable))  # a Keras variable wraps TensorFlow's
    return variable.handle


def read_variable(variable: ResourceVariable, enum: int) -> tf.Tensor:
    """As the runtime reads an input that is a variable. TensorFlow's conversion takes three times as long."""
    variable_accessed(variable)
    return fast_path_execute(context.context(), "ReadVariableOp", None, variable._handle, "dtype", enum)


def variable_shape(handle: tf.Tensor) -> tuple[int, ...]:
    """The shape that an eager handle's variable has now. No tape or op callback is told of the question."""
    attrs = "out_type", tf.int64.as_datatype_enum
    return tuple(array_view(without_callbacks("VariableShape", 1, [handle], attrs, context.context())[0]).tolist())


def handle_data(handle: tf.Tensor) -> Any:
    """What shape functions know of the contents of a resource or a variant, as a message; or None."""
    found = handle._handle_data if isinstance(handle, EagerTensor) else get_resource_handle_data(handle)
    return found if found is not None and found.is_set else None


def copy_of_handle(handle: tf.Tensor) -> tf.Tensor:
    """Another Python object for an eager tensor. No tape or op callback is told of it."""
    return handle._copy_nograd(device_name=handle.device)


def held_enum(handle: tf.Tensor) -> int:
    """The enum of the dtype that an eager handle says its variable has, or 0."""
    data = handle._handle_data
    return data.shape_and_type[0].dtype if data and data.shape_and_type else 0


def function_reference(function: Any) -> Any:
    return getattr(function, "_as_name_attr_list", None) or NameAttrList(name=function.name)


def set_gradient(node: tf.Operation, function: Callable[..., Any]) -> None:
    """For one node, in place of the registered one. It is not saved with the graph."""
    node._gradient_function = function


def set_flag(node: tf.Operation, attr: str) -> None:
    node._set_attr(attr, AttrValue(b=True))


def has_own_gradient(node: tf.Operation) -> bool:
    """Whether something has taken the place of the node's registered gradient, such as tf.custom_gradient."""
    return node._gradient_function is not None or "_gradient_op_type" in node.node_def.attr


def gradient_of_call(function: ConcreteFunction) -> Any:
    """The gradient function for a node that calls a concrete function."""
    return function._get_gradient_function()


def gradient_entry(op: str) -> Mapping[str, Any] | None:
    """The registry's own entry, past our look-up. Its "type" is the function, or None for an op that has none."""
    entry: Mapping[str, Any] | None = gradient_registry._registry.get(op)
    return entry


def has_zeros_mark(tensor: tf.Tensor) -> bool:
    """TensorFlow marks what tf.zeros and tf.zeros_like give, and its gradients spare themselves work on those."""
    return bool(getattr(tensor, "_is_zeros_tensor", False))


def mark_as_zeros(tensor: tf.Tensor) -> None:
    tensor._is_zeros_tensor = True


def op_being_added(frame: types.FrameType) -> str:
    """The op for which a frame adds a node, if it is that of GRAPH_ENTRY; or ""."""
    return str(frame.f_locals.get("op_type_name", "")) if frame.f_code.co_name == GRAPH_ENTRY[1] else ""


def is_tracing_forward_mode() -> bool:
    """Whether a forward accumulator is tracing a gradient, in order to transpose it."""
    graph = None if tf.executing_eagerly() else get_default_graph()
    return bool(graph and graph.building_function and graph.name.startswith("_jvp_"))


def is_watched(tensor: tf.Tensor) -> bool:
    """Whether a tape or a forward accumulator would record an op that reads it."""
    return bool(_possible_gradients([tensor]))


def is_recorded(function: ConcreteFunction, inputs: Sequence[tf.Tensor]) -> bool:
    """Whether a tape would record a call of a concrete function. Tapes are told of the variables that it uses."""
    for variable in function.graph.variables:
        variable_accessed(variable)
    return not nothing_records() and bool(_possible_gradients([*inputs, *function.captured_inputs]))


def make_gradient(function: ConcreteFunction) -> None:
    """Raises LookupError if an op of the concrete function has none."""
    function._delayed_rewrite_functions.forward_backward()


def _attrs_of_functions() -> Iterator[Mapping[str, Any]]:
    """Those of each tf.function that this thread is tracing or differentiating. Its graph does not know them."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "_create_concrete_function":
            yield getattr(frame.f_locals.get("tracing_options"), "attributes", None) or {}
        elif frame.f_code.co_name in ("_construct_forward_backward", "_build_functions_for_outputs"):
            yield getattr(frame.f_locals.get("self"), "_attrs", None) or {}


def is_compiling(graph: tf.Graph) -> bool:
    """Whether the graph is for tf.function(jit_compile=True), or for its gradient. A TPU's context is a subclass."""
    while type(graph._control_flow_context) is not XLAControlFlowContext:
        if not graph.building_function:
            return False
        if graph.name.startswith("__backward_") and not is_outside_all_scopes():
            marks = (attrs.get("_XlaMustCompile") for attrs in _attrs_of_functions())
            if any(getattr(mark, "b", mark) for mark in marks):
                return True
        graph = graph.outer_graph
    return True


@contextlib.contextmanager
def as_compiled() -> Iterator[None]:
    """Makes `is_compiling` true."""
    marker = XLAControlFlowContext()
    marker.Enter()
    try:
        yield
    finally:
        marker.Exit()


def pinned_device(graph: tf.Graph) -> str:
    """The type of the device that a new node is pinned to, or "". A device function may count, so it is not asked."""
    for scope in graph._device_function_stack.peek_objs():
        if scope.function is None:
            break
        if scope.fast_string_merge and scope.function._spec.device_type:
            return str(scope.function._spec.device_type)
    return ""


_preferred_devices: weakref.WeakKeyDictionary[tf.Graph, str] = weakref.WeakKeyDictionary()


def preferred_device(graph: tf.Graph) -> str:
    """The type of the device that a function being traced is for, or "". Keras 2 traces each LSTM for two."""
    if not graph.building_function:
        return ""
    if graph not in _preferred_devices:
        marks = filter(None, (attrs.get("api_preferred_device") for attrs in _attrs_of_functions()))
        mark = next(marks, "")
        _preferred_devices[graph] = tf.compat.as_str(getattr(mark, "s", mark))
    return _preferred_devices[graph]


def synchronously() -> Any:
    """A context in which an op's error comes at once, and leaves no mark on the program's asynchronous ops."""
    return context.execution_mode(context.SYNC)


def has_runtime() -> bool:
    """Whether the eager runtime has started. To start it fixes the process's threads and a GPU's memory options."""
    return bool(context.context()._initialized)


def register_xla_kernels() -> None:
    """Calls XlaOpRegistry::RegisterCompilationKernels, which no Python function does without starting the runtime.

    Once that has started, threads and devices can no longer be configured.
    """
    library = ctypes.CDLL(_pywrap_tfe.__file__)
    if register := getattr(library, "_ZN10tensorflow13XlaOpRegistry26RegisterCompilationKernelsEv", None):
        register()
    else:  # a build that does not export it
        with context.eager_mode():
            tf.raw_ops.Neg(x=tf.constant(0))


def load_library(path: str) -> list[str]:
    """Returns the ops that it registers. tf.load_op_library would also generate and run a Python function for each."""
    handle = TF_LoadLibrary(path)
    try:
        return [op_def.name for op_def in OpList.FromString(TF_GetOpList(handle)).op]
    finally:
        TF_DeleteLibraryHandle(handle)


def does_nothing(kernel: Any) -> bool:
    """Whether the C++ class behind a KernelDef is that of the op without inputs, outputs or effects."""
    types = {each.name: AttrValue(type=each.allowed_values.list.type[0]) for each in kernel.constraint}
    node = NodeDef(op=kernel.op, device=f"/device:{kernel.device_type}:0", attr=types)
    return bool(_kernel_class(node.SerializeToString()) == b"NoOp")


def set_message(error: tf.errors.OpError, message: str) -> None:
    error._message = message


def result_class(wrapper: Callable[..., Any], op_type: str) -> type | None:
    """The namedtuple that a generated wrapper returns."""
    return wrapper.__globals__.get(f"_{op_type}Output")


def has_dispatchers(wrapper: Callable[..., Any]) -> bool:
    # What tf.raw_ops exports is a copy, without attributes, of the function that the dispatchers hang on.
    return hasattr(wrapper.__globals__.get(wrapper.__name__), FALLBACK_DISPATCH_ATTR)


def call_flat(function: ConcreteFunction, inputs: list[tf.Tensor]) -> Any:
    """Calls a concrete function on tensors that are known to fit it, which its own check takes long to find."""
    return function._call_flat(inputs, function.captured_inputs)


def remove_op_callback(callback: Callable[..., Any], others_listen: bool) -> None:
    """TensorFlow's own would also stop telling other threads' callbacks of the calls that take the slow path."""
    callbacks = context.context().op_callbacks
    if callback in callbacks:
        callbacks.remove(callback)
    if not (callbacks or others_listen):
        execution.execute = without_callbacks


def function_graph(name: str, *holders: tf.Graph) -> tf.Graph | None:
    """The body of a function that one of the graphs holds: the same each time."""
    for function in filter(None, (graph._get_function(name) for graph in holders)):
        if getattr(function, "graph", None) is None:  # one that came with a GraphDef
            with holders[-1].as_default():
                function.graph = function_def_to_graph(function.definition)
        return function.graph
    return None


def batched_spec(spec: tf.TypeSpec, size: int | None) -> Any:
    return spec._batch(size)


AUTOGRAPH_MARK = "autograph_info__"  # AutoGraph leaves alone whatever has this attribute


def no_autograph(function: F) -> F:
    """Keeps AutoGraph from converting a function. Unlike `do_not_convert`, this adds no call layer."""
    setattr(function, AUTOGRAPH_MARK, None)
    return function


def vectorized_ops() -> frozenset[str]:
    """Those that tf.vectorized_map has a converter for."""
    return frozenset(importlib.import_module("tensorflow.python.ops.parallel_for.pfor")._pfor_converter_registry)


_Registry: Any = type(gradient_registry)


class _GradientRegistry(_Registry):
    """A class for it alone, since the registries that share its own are asked several times for every node."""

    __slots__ = ()

    def lookup(self, name: str) -> Any:
        return super().lookup(name)


def reach_lookups(is_reached: bool) -> None:
    """Sets whether the registry of gradients calls LOOKUP_ENTRY."""
    gradient_registry.__class__ = _GradientRegistry if is_reached else _Registry


# Every generated wrapper, a custom library's too, looks these two up on each call.
EAGER_ENTRY, GRAPH_ENTRY = (pywrap_tfe, "TFE_Py_FastPathExecute"), (op_def_library, "_apply_op_helper")
# A session is made by the first. It calls the second before each run, to hand over the graph's new nodes.
SESSION_ENTRY, EXTEND_ENTRY = (BaseSession, "__init__"), (BaseSession, "_extend_graph")
# Whatever tells a tape of an op calls the first, but for the eager entry. Whatever needs a gradient calls the second.
RECORD_ENTRY, LOOKUP_ENTRY = (pywrap_tfe, "TFE_Py_RecordGradient"), (_GradientRegistry, "lookup")


def wrappers_use_the_entries() -> bool:
    """Whether a generated wrapper works as `install` expects: through the two, with a node that it only reads."""
    wrapper = inspect.unwrap(tf.raw_ops.MaxPool)
    names, modules = set(wrapper.__code__.co_names), list(wrapper.__globals__.values())
    for module, name in (EAGER_ENTRY, GRAPH_ENTRY):
        if not (name in names and callable(getattr(module, name, None)) and any(module is each for each in modules)):
            return False
    takes_keywords = list(inspect.signature(getattr(*GRAPH_ENTRY)).parameters) == ["op_type_name", "name", "keywords"]
    return takes_keywords and {"inputs", "get_attr", "_get_attr_type", "record_gradient"} <= names


class RecordedOperation:
    """What a generated wrapper reads of the node that it has asked for. Without inputs, it tells no tape again."""

    inputs = ()

    def __init__(self, get_attr: Callable[[str], Any]) -> None:
        self.get_attr = self._get_attr_type = self._get_attr_bool = self._get_attr_int = get_attr


def without_quantized_dtype(array: Any) -> Any:
    """TensorFlow gives an array of quantized values a struct dtype with one field. Any other array stays as it is."""
    return array[array.dtype.names[0]] if array.dtype.names else array
