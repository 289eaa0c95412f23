"""The class of `dynops.layer`'s layers.

This is imported as soon as Keras is, which may be in the middle of TensorFlow's own import. So it
needs nothing else until a layer is made.
"""

from typing import Any

import keras
import wrapt

tf = wrapt.lazy_import("tensorflow")
_layers = wrapt.lazy_import("dynops._tools.keras.layers")
_serialization = wrapt.lazy_import("keras.src.saving.serialization_lib")


def in_safe_mode() -> bool:
    """Whether Keras is loading a model that the user has not said to trust."""
    return bool(_serialization.in_safe_mode())


def _spec(value: Any) -> Any:
    if not isinstance(value, keras.KerasTensor):
        return value
    if value.ragged:
        last_unknown = max((axis for axis, size in enumerate(value.shape) if size is None), default=0)
        ragged_rank, splits = value.ragged_rank or max(last_unknown, 1), value.row_splits_dtype or tf.int64
        return tf.RaggedTensorSpec(value.shape, value.dtype, ragged_rank, splits)
    return (tf.SparseTensorSpec if value.sparse else tf.TensorSpec)(value.shape, value.dtype)


@keras.saving.register_keras_serializable(package="dynops", name="OpLayer")  # stored files have these names
class OpLayer(keras.layers.Layer):
    """Calls one TensorFlow op through a dynops builder."""

    def __init__(self, op: Any, **options: Any) -> None:
        # Keras would cast float64 inputs to float32.
        super().__init__(autocast=False, **options)
        self._op = op
        self.supports_jit = op.compiles()
        self.built = True
        self._declared = _layers.DeclaredInputs()

    def call(self, inputs: Any) -> Any:
        return self._op(self._declared.restored(inputs))

    call.autograph_info__ = None  # type: ignore[attr-defined]

    def compute_output_spec(self, inputs: Any) -> Any:
        outputs, graph = self._traced(inputs, self._op)
        self._declared.add(keras.tree.map_structure(_spec, inputs))
        self.supports_jit = self.supports_jit and self._op.compiles(graph)  # now that the dtypes are known
        return outputs

    def _traced(self, inputs: Any, call: Any) -> tuple[Any, Any]:
        """The KerasTensors of the outputs, and the graph that makes them."""
        found = []  # not returned, as a function forgets the dense shape of a sparse output
        traced = tf.function(lambda given: found.append(call(given)), autograph=False)
        graph = traced.get_concrete_function(keras.tree.map_structure(_spec, inputs)).graph
        return tf.nest.map_structure(self._keras_tensor, found[-1]), graph

    def _keras_tensor(self, output: Any) -> Any:
        if output.shape.rank is None:
            raise ValueError(f"{self._op.name}: the rank of an output depends on the data, which Keras does not allow.")
        kind = {"sparse": isinstance(output, tf.SparseTensor)}
        if isinstance(output, tf.RaggedTensor):
            kind = {"ragged": True, "ragged_rank": output.ragged_rank, "row_splits_dtype": output.row_splits.dtype.name}
        return keras.KerasTensor(output.shape.as_list(), output.dtype.name, **kind)

    def compute_output_shape(self, input_shape: Any) -> Any:
        inputs = keras.tree.map_shape_structure(lambda shape: keras.KerasTensor(shape, self.compute_dtype), input_shape)
        return keras.tree.map_structure(lambda output: output.shape, self._traced(inputs, self.call)[0])

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "op": self._op.config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "OpLayer":
        return cls(_layers.BoundOp.from_config(config["op"]), name=config["name"])
