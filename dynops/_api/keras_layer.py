"""The class of `dynops.layer`'s layers.

This is imported as soon as Keras is, which may be in the middle of TensorFlow's own import. So it
needs nothing else until a layer is made.
"""

from typing import Any

import keras
import wrapt

tf = wrapt.lazy_import("tensorflow")
_layers = wrapt.lazy_import("dynops._api.layers")
_serialization = wrapt.lazy_import("keras.src.saving.serialization_lib")


def in_safe_mode() -> bool:
    """Whether Keras is loading a model that the user has not said to trust."""
    return bool(_serialization.in_safe_mode())


@keras.saving.register_keras_serializable(package="dynops", name="OpLayer")  # stored files have these names
class OpLayer(keras.layers.Layer):
    """Calls one TensorFlow op through a dynops builder."""

    def __init__(self, op: Any, **options: Any) -> None:
        # Keras would cast float64 inputs to float32.
        super().__init__(autocast=False, **options)
        self._op = op
        self.supports_jit = op.compiles()
        self.built = True

    def call(self, inputs: Any) -> Any:
        return self._op(inputs)

    call.autograph_info__ = None  # type: ignore[attr-defined]

    def compute_output_spec(self, inputs: Any) -> Any:
        def spec(value: Any) -> Any:
            if not isinstance(value, keras.KerasTensor):
                return value
            return (tf.SparseTensorSpec if value.sparse else tf.TensorSpec)(value.shape, value.dtype)

        def keras_tensor(output: Any) -> Any:
            if output.shape.rank is None:
                name = self._op.name
                raise ValueError(f"{name}: the rank of an output depends on the data, which Keras does not allow.")
            kind = {"sparse": isinstance(output, tf.SparseTensor)}
            if isinstance(output, tf.RaggedTensor):
                kind = {"ragged": True, "ragged_rank": output.ragged_rank, "row_splits_dtype": output.row_splits.dtype}
            return keras.KerasTensor(output.shape.as_list(), output.dtype.name, **kind)

        found = []  # not returned, as a function forgets the dense shape of a sparse output
        traced = tf.function(lambda given: found.append(self._op(given)), autograph=False)
        graph = traced.get_concrete_function(keras.tree.map_structure(spec, inputs)).graph
        self.supports_jit = self.supports_jit and self._op.compiles(graph)  # now that the dtypes are known
        return tf.nest.map_structure(keras_tensor, found[-1])

    def compute_output_shape(self, input_shape: Any) -> Any:
        inputs = keras.tree.map_shape_structure(lambda shape: keras.KerasTensor(shape, self.compute_dtype), input_shape)
        return keras.tree.map_structure(lambda output: output.shape, self.compute_output_spec(inputs))

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "op": self._op.config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "OpLayer":
        return cls(_layers.BoundOp.from_config(config["op"]), name=config["name"])
