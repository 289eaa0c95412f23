"""The backward pass of a traced function, one node at a time, so that no failure hides the next.

Each node's gradient is built in a graph of its own beside the function's. The function itself is left as it is.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core.check import shapes
from dynops._core.check.node import stored
from dynops._core.schema import records, registry
from dynops._repairs import gradient_states, gradients, traces
from dynops._repairs.kernel_call import KernelCall
from dynops._tools.models import graphs
from dynops._tools.models.faults import Fault
from dynops._tools.programs import hooks, walk
from dynops._tools.programs import lookup as program_gradients
from dynops._tools.programs.targets import fault
from dynops._tools.programs.walk import INPUTS, VARYING, Blamer, Layers, Visit

_STOPS = (
    "The gradient is None here, since its result is constant but for steps. If you want that, use tf.stop_gradient."
)


class _Stop(NamedTuple):
    fault: Fault
    sources: int  # a bit for each that it depends on
    is_usual: bool  # as a comparison is, which deserves no word while the gradient finds another way


def _unless_cut(node: tf.Operation, bits: int) -> int:
    running = records.of(node.type).running
    return 0 if running.is_stop or running.reads_only_shapes else bits


class BackwardPass:
    """`problems`, `notes` and `visits` are filled by `follow`. The visits are those of the backward nodes."""

    def __init__(self, root: Any, layers: Layers) -> None:
        self._root, self._layers = root, layers
        self._stops: list[_Stop] = []
        self._done: dict[Any, list[bool]] = {}
        self.problems: list[Fault] = []
        self.notes: list[Fault] = []
        self.visits: list[Visit] = []

    def follow(self, sources: Sequence[tf.Tensor], order: int, blame: Blamer, compiled: bool) -> None:
        """From the root's results to some of its inputs. A stop is a problem if it leaves a source with no gradient."""
        seeds = {tensor.op: 1 << at for at, tensor in enumerate(sources)}
        reached = self._through(self._root, self._root.outputs, seeds, order, blame, compiled)
        lost = walk.union(bits for node, bits in seeds.items() if node.outputs[0].ref() not in reached)
        self.problems += [stop.fault for stop in self._stops if stop.sources & lost]
        self.notes += [stop.fault for stop in self._stops if not (stop.sources & lost or stop.is_usual)]

    def _through(
        self,
        graph: Any,
        results: Sequence[tf.Tensor],
        seeds: Mapping[Any, int],
        order: int,
        blame: Blamer,
        compiled: bool,
    ) -> set[Any]:
        """Returns the references of the tensors that get a gradient."""
        depends = walk.dependencies(graph, seeds, _unless_cut)
        wanted = {tensor.ref() for tensor in results if gradients.is_differentiable(tensor.dtype)}
        bearing = {tensor.op for tensor in results}  # on the results, with a gradient or without
        with graph.as_default():
            built = _BackwardGraph(_tf.FuncGraph("backward"), compiled)
        for node in reversed(graph.get_operations()):
            if node not in bearing or not depends[node]:
                continue
            bearing.update(tensor.op for tensor in node.inputs)
            asked = [at for at, x in enumerate(node.inputs) if depends[x.op] and gradients.is_differentiable(x.dtype)]
            given = [tensor.ref() in wanted for tensor in node.outputs]
            if asked and any(given):
                if inner := [callee for callee in walk.callees(node, self._root) if callee.inputs is not None]:
                    flows = [
                        x for callee in inner for x in self._into(node, callee, given, depends, order, blame, compiled)
                    ]
                else:
                    flows = [node.inputs[at] for at in self._of_node(node, given, asked, depends[node], built, blame)]
                wanted.update(tensor.ref() for tensor in flows)
            elif asked and not any(gradients.is_differentiable(tensor.dtype) for tensor in node.outputs):
                self._stop(node, depends[node], blame, is_usual=True)
        if built.results:
            self._after(built, depends, order, blame)
        return wanted

    def _into(
        self,
        node: tf.Operation,
        callee: walk.CalledFunction,
        given: list[bool],
        depends: Mapping[tf.Operation, int],
        order: int,
        blame: Blamer,
        compiled: bool,
    ) -> list[tf.Tensor]:
        """The node's inputs that get a gradient through a function. TensorFlow takes that of a loop's whole state."""
        graph, bits = callee.graph, walk.passed_on(callee, depends, 0)
        compiled = compiled or graphs.is_marked_for_xla(node.node_def)
        if (key := (graph, compiled, *bits, *given)) not in self._done:
            results = [y for y, is_wanted in zip(graph.outputs, given) if is_wanted or callee.is_loop]
            seeds = {tensor.op: each for tensor, each in zip(graph.inputs, bits)}
            reached = self._through(graph, results, seeds, order, walk.blamer(self._layers, blame(node)), compiled)
            self._done[key] = [tensor.ref() in reached for tensor in graph.inputs]
        return [tensor for tensor, flows in zip(callee.inputs or (), self._done[key]) if flows]

    def _of_node(
        self,
        node: tf.Operation,
        given: list[bool],
        asked: list[int],
        sources: int,
        built: "_BackwardGraph",
        blame: Blamer,
    ) -> list[int]:
        """The inputs that get a gradient, or would once the node's problem is mended."""

        def problem(kind: str, detail: str, is_mended: bool) -> list[int]:
            self.problems.append(fault(node.type, kind, detail, blame(node).location(node), is_mended))
            return asked

        has_own = _tf.has_own_gradient(node)
        mended = [] if has_own else _mended(node, given, asked)
        try:
            flows = built.add(node, given, asked)
        except Exception as error:  # it is anyone's code
            if (
                type(error) is LookupError
                and not has_own
                and gradient_states.in_registry(node.type) == gradient_states.ABSENT
            ):
                advice = "" if mended else " Give it one with tf.custom_gradient, or end it with tf.stop_gradient."
                return problem("no gradient", f"TensorFlow has none for it, and raises.{advice}", bool(mended))
            if not isinstance(error, LookupError) and any(x.dtype == tf.variant for x in (*node.inputs, *node.outputs)):
                return asked  # it needs to know more of a list's gradient than a placeholder tells
            return problem("no gradient", f"Its gradient raises {_text.failure(error)}", bool(mended))
        if mended:
            is_none = not set(mended) <= set(flows)
            detail = (
                "TensorFlow gives None, though it has a derivative." if is_none else "TensorFlow's is no derivative."
            )
            return problem("no gradient" if is_none else "wrong gradient", detail, True)
        if len(flows) < len(asked) and not has_own:
            self._stop(node, sources, blame, is_usual=bool(flows))
        return flows

    def _stop(self, node: tf.Operation, sources: int, blame: Blamer, is_usual: bool) -> None:
        if not (where := blame(node)).is_backward:
            self._stops.append(
                _Stop(fault(node.type, "gradient stops", _STOPS, where.location(node)), sources, is_usual)
            )

    def _after(self, built: "_BackwardGraph", depends: Mapping[tf.Operation, int], order: int, blame: Blamer) -> None:
        """Visits the backward nodes, and takes their gradient in turn."""

        def of_backward(node: tf.Operation) -> walk.Blame:
            forward = built.forward.get(node.name.partition("/")[0])
            return (blame(forward) if forward else walk.Blame())._replace(is_backward=True)

        graph = built.graph
        seeds = {inner.op: depends.get(outer.op, 0) for outer, inner in _captures(graph)}
        seeds |= dict.fromkeys(built.upstream, -1)
        varying = {node: VARYING | (INPUTS if bits else 0) for node, bits in seeds.items()}
        self.visits += walk.visits(graph, built.results, varying, of_backward, self._layers, built.is_compiled)
        if order > 1:
            self._through(graph, built.results, seeds, order - 1, of_backward, built.is_compiled)


def _captures(graph: Any) -> Iterator[tuple[tf.Tensor, tf.Tensor]]:
    return ((outer, inner) for outer, inner in graph.captures if type(outer) is _tf.SymbolicTensor)


class _BackwardGraph:
    """The gradients of one graph's nodes, each from placeholders."""

    def __init__(self, graph: Any, is_compiled: bool) -> None:
        self.graph, self.is_compiled = graph, is_compiled
        self.forward: dict[str, tf.Operation] = {}  # by the name scope of its backward nodes
        self.upstream: list[tf.Operation] = []
        self.results: list[tf.Tensor] = []

    def add(self, node: tf.Operation, given: list[bool], asked: list[int]) -> list[int]:
        """Returns those of the inputs `asked` that get a gradient, from the outputs that are `given` one."""
        if (function := _tf.gradient_function_of(node)) is None:
            return []
        compiling = _tf.as_compiled() if self.is_compiled else contextlib.nullcontext()
        with self.graph.as_default(), compiling, self.graph.name_scope(f"gradient_of_{node.type}") as scope:
            self.forward[scope.rstrip("/")] = node
            found = function(node, *map(self._upstream, node.outputs, given))
            found = list(found) if isinstance(found, list | tuple) else [found]
            flows = [at for at in asked if at < len(found) and found[at] is not None]
            parts = tf.nest.flatten([found[at] for at in flows], expand_composites=True)
            self.results += [tf.identity(part) for part in parts if part is not None]
        return flows

    def _upstream(self, output: tf.Tensor, is_given: bool) -> tf.Tensor | None:
        if not is_given:
            return tf.zeros_like(output) if output.dtype.is_floating or output.dtype.is_complex else None
        shape, dtype = shapes.of_variable(output) if output.dtype == tf.resource else (output.shape, output.dtype)
        placeholder = tf.compat.v1.placeholder(dtype or tf.float32, shape)
        if output.dtype == tf.variant and (data := _tf.handle_data(output)):
            _tf.set_handle_data(placeholder, data)
        self.upstream.append(placeholder.op)
        return placeholder


def _mended(operation: tf.Operation, given: list[bool], asked: list[int]) -> list[int]:
    """The inputs for which `install` would give another gradient than the node has now."""
    op = operation.type
    spec = registry.find(op)
    if (
        spec is None
        or not program_gradients.may_be_ours(op)
        or hooks.reaches(op)
        or gradient_states.is_the_programs(op)
    ):
        return []
    backward = traces.backward_of(stored(spec, operation.node_def), is_program=True)
    if backward is None:
        return []
    call = KernelCall(backward.node, list(operation.inputs), operation.outputs, asked)
    with operation.graph.as_default():
        shares = list(backward.shares(call, [y if is_given else None for y, is_given in zip(call.outputs, given)]))
    return [
        at for share in shares if share.is_certain and gradients.differs(spec, share.gradient) for at in share.inputs
    ]
