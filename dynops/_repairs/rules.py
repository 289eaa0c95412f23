"""The repairs in an op's record: its requirements, its rules and its gradients.

Every op's first call comes here, so this file imports the others of its folder only once an op has some.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Mapping, Set
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import tensorflow as tf
import wrapt

from dynops._core import _tf
from dynops._core.check.node import Node
from dynops._core.check.plan import Plan
from dynops._core.hook import EagerRepair, GraphRepair
from dynops._core.schema import kernels, records
from dynops._core.schema.spec import Spec

if TYPE_CHECKING:
    from dynops._repairs.terms.bound import Facts
    from dynops._repairs.terms.term import Requirement, Term

_eager_calls = wrapt.lazy_import("dynops._repairs.eager_calls")
_graph_calls = wrapt.lazy_import("dynops._repairs.graph_calls")
_program_nodes = wrapt.lazy_import("dynops._repairs.program_nodes")
_requirements = wrapt.lazy_import("dynops._repairs.requirements")

FlatFunction = Callable[[Node, list[tf.Tensor]], list[tf.Tensor]]
"""From a node and its flat inputs to its flat outputs."""

NO_KERNEL, LONG_SUM = "no kernel", "long sum"  # kinds of cause


class Cause(NamedTuple):
    """Why dynops stands in for TensorFlow."""

    text: str
    fails: bool = False  # TensorFlow would raise, die or hang. Otherwise it would give other numbers.
    is_certain: bool = True
    kind: str = "unfit kernel"  # of the fault in a model


class Runs(enum.Enum):
    INSTEAD = "of the kernel"
    AROUND = "the kernel, which it may give other inputs and attrs. It is right for any call."
    AFTER = "the kernel, whose call stays as it is. It leaves right outputs as they are."


class Need(enum.Enum):
    HERE = "this machine fails or is wrong without the rule"
    ELSEWHERE = "another build of TensorFlow would be"
    WITH_OTHERS = "only other rules rely on it"


class InPrograms(enum.Enum):
    """When a rule holds for a program's graph or a stored model. For a builder's it does unless it is needless."""

    ON_EVIDENCE = "if it is known to be needed"
    ON_SUSPICION = "unless it is known to be needless"
    IN_GRADIENTS = "on suspicion in a backward graph, and on evidence in a forward one"
    WHEN_READ = "on evidence, once a node reads an output that it mends"
    NEVER = "it only guards against a crash, or mends an output that has no meaning"


class Site(NamedTuple):
    """Where a node is to run."""

    is_eager: bool = False
    is_program: bool = False  # a program's graph or a stored model, which changes only on evidence
    is_checked: bool = True  # against the op's requirements
    ops: Set[str] = frozenset()  # those in the node's graph, if that is complete
    producer: int = tf.version.GRAPH_DEF_VERSION  # the version of that graph
    label: str = ""  # of the kernel that the node asks for
    kernels_of: Callable[[str], Any] = kernels.of  # a tool that judges many nodes remembers them

    @property
    def is_complete(self) -> bool:
        """Whether the node's graph is there to be checked, and not still being built."""
        return bool(self.ops)


class Case(NamedTuple):
    """What a rule is asked about."""

    node: Node
    site: Site
    facts: Facts


@dataclasses.dataclass(frozen=True)
class Rule:
    """What runs in a kernel's place, around it or after it; when; and why. Equal rules share a traced function."""

    # From a node, its flat inputs and `inner` to its flat outputs. `inner` is a FlatFunction: it runs the rules that
    # come later, and then the kernel. None for a fault that nothing mends.
    run: Callable[..., list[tf.Tensor]] | None
    runs: Runs = Runs.AROUND
    cause: Cause | None = dataclasses.field(default=None, compare=False)  # None if no program would read a change

    # A rule holds for a call that meets all of these.
    dtypes: tuple[tf.DType, ...] = ()  # one of the inputs has one of them
    in_graphs: bool = False  # it is no eager call
    on_cpus_only: bool = False  # it runs on a CPU. A rule with this has a `when` too.
    under_xla: bool = False  # a rule around the kernel holds for XLA's kernel only with this
    only_under_xla: bool = False  # and for no other kernel. A rule with this has a `when` too.
    when: Term | None = dataclasses.field(default=None, compare=False)
    # For what no term can say, such as what a trial call shows. It gives the rule as it holds for a case, or None.
    narrow: Callable[[Rule, Case], Rule | None] | None = None
    reads: tuple[Term, ...] = dataclasses.field(default=(), compare=False)  # all that `narrow` reads of the inputs
    outputs: tuple[str, ...] = ()  # something reads one of them

    # Where a graph does not tell whether `when` holds:
    in_programs: InPrograms = InPrograms.ON_EVIDENCE
    of_sparse: bool = False  # no sparse tensor in order needs the rule, so those that an op is known to give are spared

    # A verdict's rules have these for its call.
    need: Need = dataclasses.field(default=Need.HERE, compare=False)
    is_certain: bool = True

    # What `run` can do.
    requires: tuple[Requirement, ...] = ()  # its traced function checks them, so they hold in upgraded models too
    also_refuses: tuple[Requirement, ...] = ()  # what it checks by itself in other words, so a model can be judged
    takes_any_size: bool = True  # it can be traced, with its gradient, for inputs of which only the ranks are known
    infers_shapes: bool = True  # the op's shape function holds for its results
    compiles: bool = True  # under XLA, as far as we know
    has_gradient: bool = True  # from its float inputs to its float outputs, as far as we know
    unstorable: str = ""  # why no stored model can hold it

    def takes_dtypes_of(self, node: Node) -> bool:
        return not self.dtypes or any(dtype in self.dtypes for dtype in node.dtypes)


class Registered(enum.Enum):
    """What TensorFlow's own gradient does, if the op has one, where one of ours takes its place."""

    RIGHT = "ours is the same formula, through backward ops that dynops mends; `install` mends them in TensorFlow's"
    FIRST_ORDER = "it is right, but has no gradient in turn"
    WHERE_FINITE = "it is right, but gives NaN where a factor of zero meets a derivative that is not finite"
    WRONG = "it gives None, or other numbers than the derivative"
    RAISES = "it raises an error"


@dataclasses.dataclass(frozen=True, eq=False)
class Gradient:
    """In place of the registered one, from some outputs to some inputs. The first that covers a pair counts."""

    # From a KernelCall and the gradient of each flat output, or None, to the gradients of inputs by name.
    function: Callable[..., Mapping[str, Any]]
    inputs: tuple[str, ...] = ()  # all, if empty
    outputs: tuple[str, ...] = ()
    when: Term | None = None  # of attrs alone
    # From the same arguments as `function`: whether this call needs it, or None if a graph does not tell.
    is_needed: Callable[..., bool | None] | None = None
    registered: Registered = Registered.WRONG
    why: str = "TensorFlow's gradient for it is wrong or missing."
    reads_more: bool = True  # of the inputs and outputs than TensorFlow's, so a tape must be made to keep them
    refuses: bool = False  # it only raises. A program keeps TensorFlow's, since it may have run with that.
    # What runs in the kernel's place under an eager tape, from a node and its flat inputs, for the tape to follow.
    on_eager_tapes: Callable[..., list[tf.Tensor]] | None = None


class AroundGradient(NamedTuple):
    """Runs around the gradient of a builder's call, whether that is ours or TensorFlow's."""

    # From a KernelCall, the gradient of each flat output, and a function that gives the gradient as it would be.
    function: Callable[..., list[Any]]
    dtypes: tuple[tf.DType, ...]  # it does so if one of the inputs has one of them


@dataclasses.dataclass(frozen=True)
class Repairs:
    """The part of a record that the core knows as `hook.OpRepairs`."""

    requirements: tuple[Requirement, ...] = ()
    fallback: Rule | None = None  # the whole op in other ops: for a kernel that is missing, for XLA, for the gradient
    rules: tuple[Rule, ...] = ()  # from the outermost
    gradients: tuple[Gradient, ...] = ()
    unkept: tuple[str, ...] = ()  # inputs and outputs that neither those nor TensorFlow's read, so a tape drops them
    around_gradient: AroundGradient | None = None
    is_declared_flat: bool = False  # TensorFlow itself registers None as its gradient
    ordered_outputs: tuple[str, ...] = ()  # the indices and shapes of sparse tensors, always valid and in order
    shares_resource_with: tuple[str, ...] = ()  # all these ops use their fallbacks if any must

    @property
    def has_rules(self) -> bool:
        """Whether a fallback or a rule may hold for any dtype."""
        return self.fallback is not None or any(not rule.dtypes for rule in self.rules)

    @property
    def has_rules_for_dtypes(self) -> bool:
        """Whether a kernel is wrong for some dtypes. That one is missing, the runtime tells by itself."""
        return any(rule.dtypes and not (rule.cause and rule.cause.kind == NO_KERNEL) for rule in self.rules)

    def names_read(self, spec: Spec) -> Set[str]:
        has_gradient = bool(self.gradients or self.around_gradient)
        if self.has_rules or (has_gradient and not _tf.nothing_records()):
            found = set(spec.attrs)
        elif self.has_rules_for_dtypes:
            found = {name for name, attr in spec.attrs.items() if attr.kind == "type"}
        else:
            found = set()
        if self.requirements:
            found |= _requirements.names_read(spec, self.requirements)
        return found

    def _may_concern(self, plan: Plan) -> bool:
        if self.requirements or self.fallback or self.gradients or records.of(plan.spec.name).checks.relations:
            return True
        return any(rule.takes_dtypes_of(plan) for rule in self.rules)

    def for_eager(self, plan: Plan) -> EagerRepair | None:
        if self._may_concern(plan) or plan.spec.has_tensor_attr:
            return cast(EagerRepair, _eager_calls.EagerCall(plan))
        return None

    def for_graph(self, plan: Plan) -> GraphRepair | None:
        if plan.style.is_program:
            return cast(GraphRepair, _program_nodes.ProgramCall(plan))
        if self._may_concern(plan):
            return cast(GraphRepair, _graph_calls.BuilderCall(plan))
        return None

    def requirement_sentences(self, spec: Spec) -> list[str]:
        requirements = self.requirements + (self.fallback.requires if self.fallback else ())
        return list(dict.fromkeys(_requirements.with_reason(spec, each) for each in requirements))

    def notes(self) -> list[str]:
        if self.fallback is None:
            return []
        return ["" if self.fallback.compiles else "XLA cannot compile its fallback.", self.fallback.unstorable]


def of(op: str) -> Repairs:
    return cast(Repairs, records.of(op).repairs)
