"""The explicit alternative to TensorFlow's ambient state."""

import contextlib
from collections.abc import Callable, Iterator, Set
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import ArityError, CheckError
from dynops._core.api.builder import Builder
from dynops._core.api.inst import check_controls, graph_operations
from dynops._core.dispatch.configured import OPTIONS
from dynops._core.dispatch.graph import checked_name, graphs_of


class _Settings(NamedTuple):
    prefix: str = ""
    op_name: str = ""
    device: str = ""
    controls: tuple[tf.Operation, ...] = ()
    kernel_label: str = ""
    xla_cluster: str = ""


class Scope:
    """A graph, and the name prefix, device and control dependencies of the ops built in it.

    A Scope is immutable: each method returns a new one. It takes the place of any `tf.name_scope`, `tf.device` and
    `tf.control_dependencies`.

    Args:
        graph: the graph to build in. By default, a new one.

    >>> scope = dynops.Scope().new_sub_scope("layer")
    >>> ops.Neg()(1.0, scope=scope).name
    'layer/Neg:0'
    """

    __module__ = "dynops"
    __slots__ = ("_graph", "_settings")

    def __init__(self, graph: tf.Graph | None = None) -> None:
        if not isinstance(graph, tf.Graph | None):
            raise CheckError(f"Scope takes a tf.Graph, not {_text.brief(graph)}.")
        self._graph = tf.Graph() if graph is None else graph
        self._settings = _Settings()

    @property
    def graph(self) -> tf.Graph:
        """The graph that calls with this Scope build in."""
        return self._graph

    def _with(self, **changes: Any) -> "Scope":
        scope = Scope(self._graph)
        scope._settings = self._settings._replace(**changes)
        return scope

    @_tf.no_autograph
    def new_sub_scope(self, name: str) -> "Scope":
        """Names ops `name/...`. A name that is taken gets a number, as with `tf.name_scope`."""
        if not _string("name", name):
            return self._with(op_name="")
        with self._graph.name_scope(self._settings.prefix):
            checked_name("Scope", name, self._graph)
            with self._graph.name_scope(name) as prefix:
                return self._with(prefix=prefix, op_name="")

    @_tf.no_autograph
    def with_op_name(self, name: str) -> "Scope":
        """Gives ops this name instead of their type's. The `name=` of a call goes first."""
        if _string("name", name):
            with self._graph.name_scope(self._settings.prefix):
                checked_name("Scope", name, self._graph)
        return self._with(op_name=name)

    @_tf.no_autograph
    def with_device(self, device: str | tf.DeviceSpec) -> "Scope":
        """Places ops on this device; "" leaves their placement to TensorFlow."""
        name = _string("device", device.to_string() if isinstance(device, tf.DeviceSpec) else device)
        try:
            tf.DeviceSpec.from_string(name)
        except ValueError:
            raise CheckError(f"Scope: {_text.brief(name)} is no device name, such as '/device:CPU:0'.") from None
        return self._with(device=name)

    @_tf.no_autograph
    def with_control_dependencies(self, ops: Any) -> "Scope":
        """Makes ops run after these operations, tensors or Insts too."""
        controls = graph_operations("Scope", list(ops) if isinstance(ops, Set | Iterator) else ops)
        check_controls("Scope", controls, self._graph)
        return self._with(controls=self._settings.controls + controls)

    @_tf.no_autograph
    def with_no_control_dependencies(self) -> "Scope":
        """Drops all control dependencies."""
        return self._with(controls=())

    @_tf.no_autograph
    def with_kernel_label(self, label: str) -> "Scope":
        """Makes ops use the kernel that was registered with this label."""
        return self._with(kernel_label=_string("label", label))

    @_tf.no_autograph
    def with_xla_cluster(self, name: str) -> "Scope":
        """Puts ops in the XLA cluster of this name."""
        return self._with(xla_cluster=_string("name", name))

    def _enter(self, stack: contextlib.ExitStack, op_type: str) -> str:
        """Makes this Scope the ambient state, and returns the op's name. Each context costs, so most are skipped."""
        graph, enter = self._graph, stack.enter_context
        prefix, op_name, device, controls, kernel_label, xla_cluster = self._settings
        if tf.executing_eagerly() or _tf.get_default_graph() is not graph:
            enter(graph.as_default())
        if prefix or graph.get_name_scope():
            enter(graph.name_scope(prefix))
        if _tf.has_device_scope(graph):
            enter(graph.device(None))
        if device:
            enter(graph.device(device))
        if _tf.has_control_scope(graph):
            enter(graph.control_dependencies(None))
        if controls:
            enter(graph.control_dependencies(controls))
        if kernel_label:
            enter(_tf.kernel_label_scope(graph, {op_type: kernel_label}))
        if xla_cluster:
            enter(_tf.attr_scope(graph, {"_XlaCluster": _tf.AttrValue(s=xla_cluster.encode())}))
        return op_name

    def __repr__(self) -> str:
        settings = self._settings._replace(controls=tuple(op.name for op in self._settings.controls))
        shown = "".join(f" {name}={value!r}" for name, value in settings._asdict().items() if value)
        return f"<Scope of graph {id(self._graph):#x}{shown}>"


def call_within(again: Callable[..., Any], builder: Builder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Makes a Scope and the builder's control inputs the ambient state, then calls again without them."""
    op, controls = builder._configured.spec.name, builder._controls
    name, scope = (kwargs.pop(option, None) for option in OPTIONS)
    if not builder._configured.style.takes_scope:
        raise ArityError(f"{op} has no argument 'scope' in raw_ops. Builders take one.")
    with contextlib.ExitStack() as stack:
        if isinstance(scope, Scope):
            scope_name = scope._enter(stack, op)
            name = name or scope_name
        elif scope is not None:
            raise CheckError(f"{op}: 'scope' must be a dynops.Scope, not {_text.brief(scope)}.")
        elif tf.executing_eagerly():
            raise CheckError(
                f"{op}: the control input {_text.brief(controls[0].name)} belongs to a graph, but this call "
                "is eager. Pass scope=dynops.Scope(graph)."
            )
        default = _tf.get_default_graph()
        if not default.building_function:  # which captures the tensors of outer graphs
            for parameter, value in (*zip(builder._configured.binder.parameters, args), *kwargs.items()):
                if any(other is not default for other in graphs_of(value)):
                    keyword = getattr(parameter, "keyword", parameter)
                    raise CheckError(f"{op}: '{keyword}' is from another graph than the one that this call builds in.")
        if controls:
            check_controls(op, controls, default)
            stack.enter_context(default.control_dependencies(controls))
            builder = builder._derive(builder._configured, ())
        return again(builder, *args, name=name, **kwargs)


def _string(what: str, value: Any) -> str:
    if not isinstance(value, str):
        raise CheckError(f"Scope: the {what} must be a string, not {_text.brief(value)}.")
    return value
