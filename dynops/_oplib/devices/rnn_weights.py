"""The layout of cuDNN's one vector of weights, and the ops that measure it, take it apart and put it together.

All matrices come first, then all biases. Each part goes by layer, and within a layer by direction. For each of those
come the gates' input matrices and then their recurrent ones, with a row for each unit; the biases have the same order.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from dynops._oplib.entry import fallback_for
from dynops._oplib.needs import Assertions, Needs, needs
from dynops._repairs.terms.vocabulary import attr, rank, size, values, when

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def settled(op: str, width: Any, units: Any) -> Needs:
    """Only cuDNN knows where these modes keep their weights."""
    why = "Without a GPU, dynops does not know how cuDNN lays out the weights of this mode."
    mode = attr("input_mode")
    found = needs(mode != "skip_input", why=why, wording="'input_mode' must not be 'skip_input'")
    auto = "with 'input_mode' 'auto_select', the input must not be as wide as the state, which means 'skip_input'"
    found += needs(when(mode == "auto_select", width != units), why=why, wording=auto)
    has_projection = op.endswith(("V3", "Size")) or ("Canonical" in op and op.endswith("V2"))
    return found + needs(attr("num_proj") == 0, why=why) if has_projection else found


def has_all_weights(count: Any, units: Any, width: Any, *, counts_directions: bool = False) -> Needs:
    """What `Weights.checked` asks at run time. `count` is that of the layers, or of the layers times the directions."""
    gates = sum((attr("rnn_mode") == mode) * number for mode, number in GATES.items())
    directions = 1 + (attr("direction") == "bidirectional")
    layers = count // directions if counts_directions else count
    in_each_row = width + (layers - 1) * directions * units + layers * (units + 2)
    wording = "'params' must have the weights of all layers for these sizes"
    return needs(size("params") == directions * gates * units * in_each_row, why="", wording=wording)


class Weights(NamedTuple):
    gates: int
    directions: int
    layers: Any
    units: Any
    width: Any  # of the first layer's input

    def inputs(self, layer: Any) -> Any:
        return tf.where(tf.equal(layer, 0), self.width, self.directions * self.units)

    def matrices_before(self, layer: Any) -> Any:
        """How many weights the matrices of the earlier layers have."""
        later = tf.maximum(layer - 1, 0) * self.directions * self.units
        widths = tf.minimum(layer, 1) * self.width + later + layer * self.units
        return self.directions * self.gates * self.units * widths

    def size(self) -> tf.Tensor:
        """As int64."""
        wide = Weights(*self[:2], *(tf.cast(number, tf.int64) for number in self[2:]))
        return wide.matrices_before(wide.layers) + wide.layers * wide.units * self.directions * self.gates * 2

    def of_cell(self, params: tf.Tensor, layer: Any, direction: int) -> list[tf.Tensor]:
        """The input matrices of all gates as one, then the recurrent ones, and the two biases likewise."""
        rows, inputs = self.gates * self.units, self.inputs(layer)
        start = self.matrices_before(layer) + direction * rows * (inputs + self.units)
        biases = self.matrices_before(self.layers) + (layer * self.directions + direction) * 2 * rows
        return [
            tf.reshape(tf.slice(params, [start], [rows * inputs]), [rows, inputs]),
            tf.reshape(tf.slice(params, [start + rows * inputs], [rows * self.units]), [rows, self.units]),
            *tf.unstack(tf.reshape(tf.slice(params, [biases], [2 * rows]), [2, rows])),
        ]

    def checked(self, op: str, name: str, params: tf.Tensor) -> tf.Tensor:
        """The weights, once they have the right size."""
        checks, got = Assertions(op), tf.size(params, tf.int64)
        words = f"`{name}` has {{}} elements, but must have {{}} for {{}} layers of {{}} units on {{}} inputs."
        fault = tf.strings.format(words, [got, self.size(), *self[2:]])
        checks.require_none(tf.where(tf.equal(got, self.size()), "", fault))
        return checks.after(params)[0]


def weights_of(rnn_mode: str, direction: str, *sizes: Any) -> Weights:
    return Weights(GATES[rnn_mode], 1 + (direction == "bidirectional"), *sizes)


def _sized(op: str) -> Needs:
    names = ("num_layers", "num_units", "input_size")
    scalars = needs(*(rank(name) == 0 for name in names), *(values(name) > 0 for name in names), why="It is a count.")
    return scalars + settled(op, values("input_size"), values("num_units"))


@fallback_for("CudnnRNNParamsSize", requires=_sized("CudnnRNNParamsSize"))
def _size(*sizes: tf.Tensor, rnn_mode: str, direction: str, S: tf.DType) -> tf.Tensor:
    checks, size = Assertions("CudnnRNNParamsSize"), weights_of(rnn_mode, direction, *sizes).size()
    checks.require(size <= S.max, f"the size does not fit 'S', which is {S.name}.", size)
    return tf.cast(tf.reshape(checks.after(size)[0], [1]), S)


def _shapes(op: str, count: int, biases: int, found: Weights) -> tuple[list[Any], tf.Tensor]:
    """Of `count` matrices; and the number of units, once those are as many as the layers have."""
    checks, each = Assertions(op), 2 * found.gates * found.directions
    words = "there are {} weights and {} biases, but `num_layers` asks for {} of each: two for each gate and direction."
    fault = tf.strings.format(words, [count, biases, each * found.layers])
    checks.require_none(tf.where(tf.equal(each * found.layers, count) & (count == biases), "", fault))
    (units,) = checks.after(found.units)
    widths = (found.inputs(at // each) if at // found.gates % 2 == 0 else units for at in range(count))
    return [tf.stack([units, width]) for width in widths], units


def _to_canonical(op: str, *inputs: tf.Tensor, rnn_mode: str, direction: str, **attrs: Any) -> Any:
    found, params = weights_of(rnn_mode, direction, *inputs[:3]), inputs[3]
    weights, biases = (attrs.get(f"num_params_{part}") or attrs["num_params"] for part in ("weights", "biases"))
    shapes, units = _shapes(op, weights, biases, found)
    sizes = [*map(tf.reduce_prod, shapes), *[units] * biases]
    parts = tf.split(found.checked(op, "params", params), tf.stack(sizes), num=len(sizes))
    return [*map(tf.reshape, parts, shapes)], parts[weights:]


def _to_params(op: str, *inputs: Any, rnn_mode: str, direction: str) -> tf.Tensor:
    found, weights, biases = weights_of(rnn_mode, direction, *inputs[:3]), *inputs[3:]
    shapes, units = _shapes(op, len(weights), len(biases), found)
    checks, sizes = Assertions(op), [*map(tf.reduce_prod, shapes), *[units] * len(biases)]
    got = [*map(tf.size, (*weights, *biases))]
    checks.require(
        tf.reduce_all(tf.equal(got, sizes)),
        "'weights' and 'biases' must have the second sizes, not the first.",
        got,
        sizes,
    )
    return tf.concat([tf.reshape(part, [-1]) for part in checks.after(*weights, *biases)], 0)


def _enter(op: str) -> None:
    def to_canonical(num_layers: Any, num_units: Any, input_size: Any, params: Any, **attrs: Any) -> Any:
        return _to_canonical(op, num_layers, num_units, input_size, params, **attrs)

    def to_params(*inputs: Any, rnn_mode: str, direction: str) -> Any:
        return _to_params(op, *inputs, rnn_mode=rnn_mode, direction=direction)

    if op.startswith("CudnnRNNParams"):
        fallback_for(
            op,
            requires=_sized(op) + needs(rank("params") == 1, why="It is one vector."),
            also_refuses=has_all_weights(*map(values, ("num_layers", "num_units", "input_size"))),
        )(to_canonical)
    else:
        fallback_for(op, requires=_sized(op))(to_params)


for _op in ("CudnnRNNParamsToCanonical", "CudnnRNNCanonicalToParams"):
    _enter(_op)
    _enter(f"{_op}V2")
