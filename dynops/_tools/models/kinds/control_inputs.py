"""Control inputs that lost their `^`, as they do when `optimize_for_inference` removes the Identity that they wait for.

Control inputs come last, so the inputs past those that the op takes are the ones. The repair is offered only where the
op takes a fixed number: where an attr counts them, the count may be what is wrong.
"""

from collections.abc import Iterator

from dynops._core import _text, _tf
from dynops._core.schema import registry
from dynops._tools.models import graphs
from dynops._tools.models.faults import IMPORT, Fault
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.rewrite import Rewriter


def find(graph: ModelGraph) -> Iterator[Fault]:
    for op, nodes in graph.by_op.items():
        spec = registry.known(op)
        if spec is None or any(arg.is_list for arg in spec.inputs):
            continue
        count = len(spec.inputs)
        for body, node in nodes:
            if len(node.input) > count and body is graph.top and (surplus := graphs.data_inputs(node)[count:]):
                detail = (
                    f"It takes {_text.count(count, 'input')}, and its further ones are control inputs that have lost "
                    "their '^'. optimize_for_inference does that."
                )
                is_known = all(graphs.source(tensor) in body.nodes for tensor in surplus)
                yield graph.at(Fault(op, "control input", detail, IMPORT, _restore if is_known else None), body, node)


def _restore(rewriter: Rewriter, fault: Fault) -> None:
    node, count = fault.node, len(registry.get(fault.op).inputs)
    data, controls = graphs.data_inputs(node), [name for name in node.input if name.startswith("^")]
    for tensor in data[count:]:
        source = fault.body.nodes[graphs.source(tensor)]
        if source.op in graphs.SWITCHES:  # it must wait for one branch, and a control edge on a Switch waits for both
            branch = _tf.NodeDef(op="Identity", input=[tensor], attr={"T": source.attr["T"]}, device=source.device)
            source = rewriter.added(f"{source.name}/branch_{graphs.position(fault.body, tensor)}", branch)
        controls.append(f"^{source.name}")
    node.input[:] = [*data[:count], *dict.fromkeys(controls)]
