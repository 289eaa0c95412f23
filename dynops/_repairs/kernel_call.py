"""A call whose kernel has run, or is in a graph, as a correction or a gradient sees it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._core.schema import attrs as attr_values


@dataclasses.dataclass(frozen=True, eq=False)
class KernelCall:
    node: Node
    inputs: list[tf.Tensor]
    outputs: list[tf.Tensor]
    wanted: Sequence[int] = ()  # the flat inputs whose gradients are asked for
    registered: Any = None  # TensorFlow's gradient function for the op

    def __getitem__(self, name: str) -> Any:
        """An input or an attr, as a user would pass it; or else an output."""
        spec = self.node.spec
        if name in self.node.input_spans:
            return self.inputs[self.node.input_spans[name]]
        if name in spec.attrs:
            return attr_values.plain(spec.attrs[name], self.node.attrs[name])
        return self.outputs[self.node.output_spans[name]]

    def wants(self, name: str) -> bool:
        return any(self.node.places[index][0].name == name for index in self.wanted)
