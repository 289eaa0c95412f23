"""Every import from TensorFlow's private packages, and nothing else."""

import tensorflow as tf

try:
    from tensorflow.core.framework.attr_value_pb2 import AttrValue, NameAttrList
    from tensorflow.core.framework.op_def_pb2 import OpList
    from tensorflow.core.framework.tensor_pb2 import TensorProto
    from tensorflow.core.framework.tensor_shape_pb2 import TensorShapeProto
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
    from tensorflow.python.client.pywrap_tf_session import TF_DeleteBuffer, TF_GetAllOpList, TF_GetBuffer
    from tensorflow.python.eager import context, execute
    from tensorflow.python.eager.backprop import record_gradient
    from tensorflow.python.eager.core import _FallbackException as FallbackException
    from tensorflow.python.eager.core import _NotOkStatusException as NotOkStatusException
    from tensorflow.python.eager.core import _status_to_exception as status_to_exception
    from tensorflow.python.framework.composite_tensor import CompositeTensor
    from tensorflow.python.framework.func_graph import FuncGraph
    from tensorflow.python.framework.kernels import get_all_registered_kernels, get_registered_kernels_for_op
    from tensorflow.python.framework.op_callbacks import invoke_op_callbacks
    from tensorflow.python.framework.op_def_registry import get as get_op_def
    from tensorflow.python.framework.ops import _VALID_OP_NAME_REGEX as VALID_OP_NAME
    from tensorflow.python.framework.ops import _VALID_SCOPE_NAME_REGEX as VALID_SCOPE_NAME
    from tensorflow.python.framework.ops import (
        EagerTensor,
        SymbolicTensor,
        convert_to_tensor,
        get_default_graph,
    )
    from tensorflow.python.framework.ops import _gradient_registry as gradient_registry
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable, variable_accessed
    from tensorflow.python.pywrap_tfe import EagerContextThreadLocalData as ThreadState
    from tensorflow.python.pywrap_tfe import TFE_Py_Execute as bare_execute
    from tensorflow.python.pywrap_tfe import TFE_Py_FastPathExecute as fast_path_execute
    from tensorflow.python.pywrap_tfe import TFE_Py_TapeSetIsEmpty as nothing_records
    from tensorflow.python.types.core import Tensor as TensorLike
    from tensorflow.python.util.dispatch import FALLBACK_DISPATCH_ATTR

    # Calling these is cheaper than reading the properties, or than looking the methods up.
    is_eager_in = ThreadState.is_eager.fget
    device_in = ThreadState.device_name.fget
    callbacks_in = ThreadState.op_callbacks.fget
    datatype_enum = EagerTensor._datatype_enum
    num_elements = EagerTensor._num_elements
    shape_tuple = EagerTensor._shape_tuple
except (ImportError, AttributeError) as error:
    raise ImportError(
        f"dynops cannot run on TensorFlow {tf.__version__}, which lacks a symbol it needs ({error}). "
        "It is tested on TensorFlow 2.16.2 and 2.22."
    ) from error

__all__ = [
    "FALLBACK_DISPATCH_ATTR",
    "VALID_OP_NAME",
    "VALID_SCOPE_NAME",
    "AttrValue",
    "CompositeTensor",
    "EagerTensor",
    "FallbackException",
    "FuncGraph",
    "NameAttrList",
    "NotOkStatusException",
    "OpList",
    "ResourceVariable",
    "SavedModel",
    "SymbolicTensor",
    "TF_DeleteBuffer",
    "TF_GetAllOpList",
    "TF_GetBuffer",
    "TensorLike",
    "TensorProto",
    "TensorShapeProto",
    "bare_execute",
    "callbacks_in",
    "context",
    "convert_to_tensor",
    "datatype_enum",
    "device_in",
    "execute",
    "fast_path_execute",
    "get_all_registered_kernels",
    "get_default_graph",
    "get_op_def",
    "get_registered_kernels_for_op",
    "gradient_registry",
    "invoke_op_callbacks",
    "is_eager_in",
    "nothing_records",
    "num_elements",
    "record_gradient",
    "shape_tuple",
    "status_to_exception",
    "variable_accessed",
]
