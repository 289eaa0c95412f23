"""Which calls opcheck makes, and what it concludes from them."""

import dataclasses
import functools
import os
import random
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import CheckError
from dynops._core._tf import no_autograph
from dynops._core.api.inspection import builder_of
from dynops._core.schema.spec import Spec, show_shape
from dynops._oplib.scripts import source
from dynops._oplib.scripts.example import Example
from dynops._oplib.scripts.script import Script
from dynops._oplib.scripts.source import Local, let
from dynops._repairs import rules
from dynops._repairs.gradient_states import ABSENT, in_registry
from dynops._tools import user_modules
from dynops._tools.discovery import public
from dynops._tools.discovery.description import examples_of
from dynops._tools.libraries import loading
from dynops._tools.opcheck import child as children
from dynops._tools.opcheck import copies, derivatives, jobs, memory, special_values
from dynops._tools.opcheck.calls import ExampleCall, Mode
from dynops._tools.opcheck.child import Child
from dynops._tools.opcheck.deaths import Runner, may_wait
from dynops._tools.opcheck.findings import CRASH, GRADIENT, GRAPH, KINDS, READ, SHAPE, UNWRITTEN, Finding, OpcheckReport
from dynops._tools.opcheck.jobs import RAN, Outcome
from dynops._tools.opcheck.setting import Setting
from dynops._tools.opcheck.slips import slips

R = TypeVar("R")
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_SLIPS_IN_FUNCTIONS = 400  # each must be traced, which takes many times as long as an eager call
_REPEATS = 20  # of an eager call, to tell whether it is random
_PATIENCE = {1: 2, 2: 10}  # by the order of a gradient, whose Jacobian takes many calls
_SECONDS_BETWEEN_LINES = 5.0  # of progress
_print = source.builtin("print")


@no_autograph
def opcheck(op: Any, *, load: Paths = (), imports: str | Iterable[str] = ()) -> OpcheckReport:
    """Tests an op with its examples and with slips in them, and returns a report of what goes wrong.

    It finds crashes, hangs, outputs that were never written, and wrong shapes and gradients. The calls run in child
    processes, on the CPU. Those have all the libraries that `dynops.load` has loaded here.

    Args:
        op: the op's name, or its builder.
        load: sources or libraries to give to `dynops.load` first.
        imports: the modules that register the op's gradient or fallback. They are imported here and in the children.

    Raises:
        Error: the op has no example, or one that does not run.

    >>> dynops.opcheck("Neg").ok
    True
    """
    paths = [load] if isinstance(load, str | os.PathLike) else [*load]
    modules = [imports] if isinstance(imports, str) else [*imports]
    if paths:
        loading.load(*paths)
    user_modules.import_modules(modules)
    spec = builder_of(public.resolved(op))._spec
    setting = Setting.here(modules, examples_of(spec))
    prepare = functools.partial(jobs.prepare, setting, spec.name, jobs.checks_of(spec.name))
    with children.started(prepare, with_keras=bool(modules or setting.folders)) as child:
        theirs = child.call(jobs.gradient_state, spec.name)
        if theirs is None:
            raise CheckError(
                f"{spec.name} is unknown to a new process. Load its library with dynops.load, or name its module in "
                "imports=."
            )
        if theirs != in_registry(spec.name):
            raise CheckError(
                f"{spec.name} has no gradient in a new process. Name the module that registers it in imports=."
            )
        check = OpChecker(child, spec, setting)
        check.try_examples()
        check.try_slips(check.slips(), (Mode.EAGER, Mode.KNOWN), _SLIPS_IN_FUNCTIONS)
        return check.report()


class OpChecker:
    """One run over one op."""

    def __init__(self, child: Child, spec: Spec, setting: Setting | None = None) -> None:
        self._runner, self._spec, self._copies = Runner(child, setting or Setting()), spec, child.copies
        self._findings: dict[tuple[str, str], Finding] = {}  # but for deaths, which the runner keeps
        self._first_slips: dict[tuple[str, str], str] = {}  # of each finding
        self._unchecked: list[str] = []
        self._misshapen: set[int] = set()  # outputs that are so on an example, of which slips tell nothing new
        self._unwritten: set[int] = set()  # likewise
        self._wrong: set[tuple[str, int]] = set()  # likewise, the gradients of outputs with respect to tensors
        self._is_random = spec.is_stateful  # or an example has shown it
        self._slips = self._gradients = 0
        self.tries_gradients = True  # for each slip of an attr that runs

    @functools.cached_property
    def calls(self) -> list[ExampleCall]:
        """The examples, but for any that kills."""
        return [*filter(None, map(self._taken_apart, examples_of(self._spec)))]

    def slips(self) -> list[ExampleCall]:
        return [slip for call in self.calls for slip in slips(call)]

    def try_examples(self) -> None:
        for call in self.calls:
            self._try_example(call)

    def try_slips(self, calls: list[ExampleCall], modes: Sequence[Mode], limit: int | None = None) -> None:
        """Tries them all in the first mode. In each other mode it tries `limit` of them, the same ones on every run."""
        self._slips += len(calls)
        drawn = random.Random(0).sample(calls, len(calls))[:limit]
        pairs = [(call, modes[0]) for call in calls] + [(call, mode) for mode in modes[1:] for call in drawn]
        if left_out := len(calls) - len(drawn):
            self._unchecked += [f"{left_out} of the slips {mode.value}, where {limit} are drawn." for mode in modes[1:]]
        for call, mode in self._with_progress(pairs):
            if not self._runner.skips(call):
                self._try_slip(call, mode)

    def report(self) -> OpcheckReport:
        found = [*self._runner.findings(), *self._findings.values()]
        findings = tuple(sorted(found, key=lambda finding: KINDS.index(finding.kind)))
        deaths = [f"a death that no script repeats. {death.message()}" for death in self._runner.unexplained]
        counts = len(examples_of(self._spec)), self._slips, self._gradients
        unchecked = tuple(dict.fromkeys([*deaths, *self._unchecked]))
        return OpcheckReport(self._spec.name, not (findings or deaths), findings, *counts, unchecked)

    def outcome(self, call: ExampleCall, mode: Mode, with_arrays: bool = False) -> Outcome:
        script, where = call.script(mode), "" if mode is Mode.EAGER else f" {mode.value}"
        job = functools.partial(jobs.attempt, script, with_arrays)
        found = self._runner.result(job, script, call, where, is_fault=lambda found: self._misshapen_in(call, found))
        return found or Outcome(CRASH)

    def _taken_apart(self, example: Example) -> ExampleCall | None:
        job = functools.partial(jobs.taken_apart, copies.example_on_copies(example, self._copies))
        return self._runner.result(job, job.args[0].script())

    def _find(self, kind: str, argument: str, slip: str, message: str, script: Script) -> None:
        """Only the first of a kind for each argument has its own script."""
        first = self._findings.get((kind, argument))
        if first is None:
            self._findings[kind, argument] = Finding(kind, argument, message, self._runner.text(script))
            self._first_slips[kind, argument] = slip
        elif slip and slip not in (self._first_slips[kind, argument], *first.others):
            self._findings[kind, argument] = dataclasses.replace(first, others=(*first.others, slip))

    def _try_slip(self, call: ExampleCall, mode: Mode) -> None:
        is_examined = mode is Mode.EAGER and not call.is_far  # whose results may be huge
        is_of_attr = is_examined and call.argument in call.variable_attrs and self.tries_gradients
        outcome = self.outcome(call, mode, is_of_attr)
        self._compare_shapes(call, {mode: outcome})
        if is_examined and outcome.kind == RAN and not self._is_random:
            self._try_memory(call)
            if is_of_attr:
                self._try_gradients(call, outcome, self._steady(call, outcome, 1))

    def _try_memory(self, call: ExampleCall) -> None:
        if not memory.CAN_FILL:
            self._unchecked.append("outputs that were never written, since only glibc can show them.")
        elif not may_wait(call.example):
            script = call.script(Mode.EAGER)
            job, known = functools.partial(memory.unwritten, script), self._unwritten if call.slip else set()
            found = self._runner.result(job, script, call, is_fault=lambda found: set(found) - known)
            for at in sorted(set(found or ()) - known):
                if not call.slip:
                    self._unwritten.add(at)
                is_read = functools.partial(memory.reads_out_of_bounds, script, len(call.setup()), at)
                if self._runner.result(is_read, script, call):
                    kind, words = READ, f"reads out of bounds, and that shows in {self._output(at)}"
                else:
                    kind, words = UNWRITTEN, f"leaves some of {self._output(at)} unwritten"
                self._find(
                    kind, call.argument, call.slip, f"The kernel {words}, {_occasion(call)}.", memory.script(script)
                )

    def _steady(self, call: ExampleCall, first: Outcome, repeats: int) -> list[int]:
        """The outputs that are the same in each eager run."""
        steady = list(range(len(first.arrays)))
        for _ in range(repeats if steady else 1):
            again = self.outcome(call, Mode.EAGER, True).arrays
            steady = [at for at in steady if at < len(again) and not _difference(first.arrays[at], again[at])]
        return steady

    def _try_example(self, call: ExampleCall) -> None:
        modes = [Mode.KNOWN] if call.example.in_graph else list(Mode)
        outcomes = {mode: self.outcome(call, mode, True) for mode in modes}
        self._compare_shapes(call, outcomes)
        first = outcomes.pop(Mode.EAGER, None)
        if first is None or first.kind != RAN:
            self._unchecked.append("graph results and gradients, for an example that does not run eagerly.")
            return
        self._try_memory(call)
        # A few ops are random, though their OpDefs call them stateless.
        is_suspect = self._spec.is_stateful or any(
            _difference(*pair) for outcome in outcomes.values() for pair in zip(first.arrays, outcome.arrays)
        )
        steady = self._steady(call, first, _REPEATS if is_suspect else 1)
        if len(steady) < len(first.arrays):
            self._is_random = True
            self._unchecked.append("graph results and gradients, for outputs that differ from one run to the next.")
        for mode, outcome in outcomes.items():
            self._compare_results(call, mode, first, outcome, steady)
        self._try_gradients(call, first, steady)

    def _compare_shapes(self, call: ExampleCall, outcomes: dict[Mode, Outcome]) -> None:
        for mode, outcome in outcomes.items():
            for at in self._misshapen_in(call, outcome):
                self._misshapen |= set() if call.slip else {at}
                message = (
                    f"The shape function gives {self._output(at)} the shape {show_shape(outcome.stated[at])}, but the "
                    f"kernel gives it {outcome.shapes[at]}, {_occasion(call)}."
                )
                shapes = Local("function").outputs[at].shape, source.tf.nest.flatten(Local("outputs"))[at].shape
                self._find(
                    SHAPE, call.argument, call.slip, message, Script([*call.script(mode).items, _print(*shapes)])
                )

    def _misshapen_in(self, call: ExampleCall, outcome: Outcome) -> list[int]:
        pairs = enumerate(zip(outcome.stated, outcome.shapes))
        wrong = (at for at, (stated, shape) in pairs if not tf.TensorShape(stated).is_compatible_with(shape))
        return [at for at in wrong if not (call.slip and at in self._misshapen)]

    def _compare_results(
        self, call: ExampleCall, mode: Mode, eager: Outcome, graph: Outcome, steady: list[int]
    ) -> None:
        difference = None
        if graph.kind == RAN:
            differences = ((at, _difference(eager.arrays[at], graph.arrays[at])) for at in steady)
            difference = next((f"{self._output(at)} {words} {mode.value}" for at, words in differences if words), None)
        elif graph.kind == CRASH or mode is not Mode.KNOWN:  # some ops need to know a shape or a value while tracing
            return
        elif any(tensor.dtype in jobs.HANDLES for _, tensor in call.tensors()):
            self._unchecked.append("calls in a tf.function, which does not take a handle that was made outside it.")
        else:
            difference = f"an example runs eagerly, but {mode.value} it raises {graph.message.rstrip('.')}"
        if difference:
            items = [
                *call.setup(),
                let("eager", call.made()),
                *call.in_function(mode),
                _print(Local("eager"), Local("outputs")),
            ]
            self._find(GRAPH, "", "", f"{difference[0].upper()}{difference[1:]}.", Script(items))

    def _try_gradients(self, call: ExampleCall, outcome: Outcome, steady: list[int]) -> None:
        """To the second order, in forward mode and at special values on an example, and to the first on a slip."""
        tensors, repairs = dict(call.tensors()), rules.of(self._spec.name)
        names = [name for name, tensor in tensors.items() if tensor.dtype.is_floating or tensor.dtype.is_complex]
        outputs = [at for at in steady if outcome.arrays[at] is not None and outcome.arrays[at].dtype.kind in "fc"]
        unchecked = [] if call.slip else self._unchecked
        tried_twice: set[str | int] = set()  # each takes a trace, so each tensor and each output gets only one
        has_handles = any(tensor.dtype in jobs.HANDLES for tensor in tensors.values())  # which no trace takes
        if not (outputs and names):
            return
        if in_registry(self._spec.name) == ABSENT and not (repairs.fallback or repairs.gradients):
            unchecked.append("the gradient, since none is registered.")
            return
        if any(tensor.variable or tensor.dtype == tf.resource for tensor in tensors.values()):
            unchecked.append("the gradient, since the op takes a resource.")
            return
        for name in names:
            if tensors[name].dtype not in derivatives.DTYPES or tensors[name].array is None:
                unchecked.append(f"the gradient for '{name}', which needs a small example of float32 or float64.")
                continue
            for at in (at for at in outputs if not (call.slip and (name, at) in self._wrong)):
                is_right = self._try_gradient(derivatives.Derivative(call, name, at, 1), unchecked)
                if is_right and not (call.slip or has_handles or {name, at} <= tried_twice):
                    tried_twice |= {name, at}
                    self._try_gradient(derivatives.Derivative(call, name, at, 2), unchecked)
                    self._try_gradient(derivatives.Derivative(call, name, at, 1, is_forward=True), unchecked)
                    self._try_special_values(call, name, at)

    def _try_special_values(self, example: ExampleCall, name: str, at: int) -> None:
        for call in special_values.calls(example):
            derivative = derivatives.Derivative(call, name, at, 1)
            found = self._runner.result(
                functools.partial(special_values.disagreement, derivative),
                special_values.script(derivative),
                call,
                " in the gradient",
                _PATIENCE[1],
                is_fault=lambda found: isinstance(found, derivatives.Disagreement),
            )
            if isinstance(found, derivatives.Disagreement):
                self._find_gradient("gradient", derivative, found)
                return

    def _try_gradient(self, derivative: derivatives.Derivative, unchecked: list[str]) -> bool:
        """Whether there is one, and it is right."""
        call, name, at, order, is_forward = derivative
        noun, compare, script = (
            "gradient" if order == 1 else "second gradient",
            derivatives.disagreement,
            derivatives.script,
        )
        if is_forward:
            noun, compare, script = "forward derivative", derivatives.forward_disagreement, derivatives.forward_script
        found = self._runner.result(
            functools.partial(compare, derivative),
            script(derivative),
            call,
            f" in the {noun}",
            _PATIENCE[2 if is_forward else order],
            is_fault=lambda found: isinstance(found, derivatives.Disagreement),
        )
        self._gradients += found is True or isinstance(found, derivatives.Disagreement)
        if isinstance(found, str):
            unchecked.append(f"the {noun} for '{name}', since {found}.")
        elif isinstance(found, derivatives.Disagreement):
            if not (call.slip or is_forward) and order == 1:
                self._wrong.add((name, at))
            self._find_gradient(noun, derivative, found)
        return found is True

    def _find_gradient(self, noun: str, derivative: derivatives.Derivative, found: derivatives.Disagreement) -> None:
        call, name = derivative.call, derivative.name
        words = found.words.rstrip(".") + (f", {_occasion(call)}" if call.slip else "")
        message = f"The {noun} of {self._output(derivative.output)} with respect to '{name}' {words}."
        self._find(GRADIENT, name, call.slip, message, found.script)

    def _output(self, at: int) -> str:
        outputs = self._spec.outputs
        return f"output {at}" if any(arg.is_list for arg in outputs) else f"'{outputs[at].keyword}'"

    def _with_progress(self, calls: list[R]) -> Iterator[R]:
        shown = time.monotonic()
        for done, call in enumerate(calls):
            if time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
                print(f"opcheck {self._spec.name}: {done} of {len(calls)} calls", file=sys.stderr, flush=True)
                shown = time.monotonic()
            yield call


def _occasion(call: ExampleCall) -> str:
    return f"when {call.slip}" if call.slip else "on an example"


def _difference(eager: Any, graph: Any) -> str | None:
    """Beyond what another order of the arithmetic explains."""
    if eager is None:
        return None
    if eager.shape != graph.shape:
        return f"has shape {list(eager.shape)} eagerly, but {list(graph.shape)}"
    dtype = tf.as_dtype(eager.dtype)
    if dtype.is_floating or dtype.is_complex:
        eager, graph = (array.astype(complex if dtype.is_complex else float) for array in (eager, graph))
        tolerance = 1e-4 if dtype.real_dtype.size > 2 else 3e-2
        scale = abs(eager[np.isfinite(eager)]).max(initial=0)
        is_same = np.isclose(graph, eager, tolerance, tolerance * scale, equal_nan=True)
    else:
        is_same = np.asarray(eager == graph)
    if is_same.all():
        return None
    at = int(np.argmin(is_same))
    return f"has {_text.brief(eager.item(at))} as element {at} eagerly, but {_text.brief(graph.item(at))}"
