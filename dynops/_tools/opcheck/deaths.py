"""Running opcheck's calls, and finding the call that causes each death of a child.

A call that writes past its buffer may return, and leave a later call to die. So a death counts only against a call
that kills a process of its own, and whose script kills a new interpreter.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from dynops._core.schema import records
from dynops._oplib.scripts import source
from dynops._oplib.scripts.example import Example
from dynops._oplib.scripts.script import Script
from dynops._tools.opcheck import child as children
from dynops._tools.opcheck import jobs, memory
from dynops._tools.opcheck.calls import ExampleCall
from dynops._tools.opcheck.child import Child, DiedError, HungError, OutOfMemoryError
from dynops._tools.opcheck.findings import CRASH, HANG, Finding
from dynops._tools.opcheck.setting import Setting, os_

R = TypeVar("R")

_SECONDS_TO_WAIT = 1.0  # for an op that may wait by design
_SECONDS_IF_FAR = 2.0  # an index kills at once, so what takes longer is a size
_SCRIPTS_TRIED = 4  # for one finding; each takes a new interpreter
_resource: Any = source.Imported("resource", "import resource", "resource")
_MEMORY_LIMIT = _resource.setrlimit(_resource.RLIMIT_DATA, (children.GIBIBYTES << 30,) * 2)


class Death(NamedTuple):
    error: DiedError
    call: ExampleCall | None  # None for an example that is not yet taken apart
    script: Script
    where: str  # such as " in a tf.function"

    @property
    def slip(self) -> str:
        return self.call.slip if self.call else ""

    def message(self) -> str:
        return f"The process {self.error}{self.where}, {f'when {self.slip}' if self.slip else 'on an example'}."


class Runner:
    def __init__(self, child: Child, setting: Setting) -> None:
        self._child, self._setting = child, setting
        self._deaths: dict[tuple[str, str], list[Death]] = {}  # by kind and argument
        self._suspects: dict[ExampleCall, None] = {}  # made since the child was new
        self._repeated: set[ExampleCall] = set()
        self._sizes: set[ExampleCall] = set()  # far slips that only ask for too much
        self._by_damage: list[Death] = []  # of calls that are harmless alone
        self.unexplained: list[Death] = []

    def skips(self, call: ExampleCall) -> bool:
        """Each of these would take long, and tell nothing new."""
        return call in self._sizes or (HANG, call.argument) in self._deaths

    def result(
        self,
        job: Callable[[], R],
        script: Script,
        call: ExampleCall | None = None,
        where: str = "",
        patience: int = 1,
        is_fault: Callable[[R], object] = lambda result: False,
    ) -> R | None:
        """The job's result, or None if it kills. `patience` multiplies the time that it may take.

        A job that kills, or whose result `is_fault`, runs again in a new child, where no earlier call can be the cause.
        """
        is_far, waits = bool(call and call.is_far), bool(call and call.slip and may_wait(call.example))
        seconds = _SECONDS_TO_WAIT if waits else _SECONDS_IF_FAR if is_far else patience * children.SECONDS
        death, suspects = None, []
        while True:
            is_alone = self._child.is_fresh
            if is_alone:
                suspects, self._suspects = [*self._suspects], {}
            try:
                result = self._child.call(job, seconds=seconds)
            except DiedError as error:
                self._child.renew()
                death = Death(error, call, script, where)
                if call and is_far and (error.is_of_limit or (is_alone and self._lacks_memory(job))):
                    self._sizes.add(call)
                elif not (waits and isinstance(error, HungError)):
                    if not is_alone:
                        continue
                    self._note(death)
                return None
            if not is_alone and is_fault(result):
                self._child.renew()
                continue
            if death and not death.error.is_of_limit:
                self._blame(death, suspects)
            elif call and not is_far:
                self._suspects[call] = None
            return result

    def findings(self) -> list[Finding]:
        """Call it once, at the end."""
        found = []
        for (kind, argument), deaths in self._deaths.items():
            if shown := self._shown(deaths):
                others = dict.fromkeys(death.slip for death in deaths if death.slip not in ("", shown.slip))
                limit = [_MEMORY_LIMIT] if isinstance(shown.error, OutOfMemoryError) else []
                script = self.text(Script([*limit, *shown.script.items]))
                found.append(Finding(kind, argument, shown.message(), script, tuple(others)))
            else:
                self.unexplained.append(deaths[0])
        if not any(kind == CRASH for kind, _ in self._deaths):
            self.unexplained += self._by_damage
        return found

    def text(self, script: Script) -> str:
        """For the user, with their own files in place of the copies."""
        return self._setting.script(script.items).text().replace(self._child.copies, "")

    def _note(self, death: Death) -> None:
        kind = HANG if isinstance(death.error, HungError) else CRASH
        self._deaths.setdefault((kind, death.call.argument if death.call else ""), []).append(death)

    def _lacks_memory(self, job: Callable[[], Any]) -> bool:
        try:
            self._child.call(memory.watching_for_lack, job, seconds=_SECONDS_IF_FAR)
        except DiedError as error:
            return isinstance(error, OutOfMemoryError)
        finally:
            self._child.renew()
        return False

    def _blame(self, death: Death, suspects: list[ExampleCall]) -> None:
        """For a death that the call does not cause alone. Damage that one call hides, many of the same show."""
        for call in suspects + ([death.call] if death.call else []):
            if call not in self._repeated and not may_wait(call.example):
                self._repeated.add(call)
                self._child.renew()
                try:
                    self._child.call(functools.partial(jobs.attempt, call.repeated()))
                except DiedError as error:
                    if not error.is_of_limit:
                        self._note(_on_repeating(Death(error, call, death.script, "")))
        self._child.renew()
        self._by_damage.append(death)

    def _shown(self, deaths: list[Death]) -> Death | None:
        """One whose script shows it. What a write past a buffer hits, depends on all that the process did before."""
        if certain := [death for death in deaths if death.error.is_certain]:
            return certain[0]
        tried = []
        for death in sorted(deaths, key=lambda death: not (death.call and death.call.is_far)):
            if death.call is None or death.call.is_far or death.call in self._repeated or death.where:
                tried.append(death)
            else:
                tried += [_on_repeating(death)] if death.error.is_of_heap else [death, _on_repeating(death)]
        return next((death for death in tried[:_SCRIPTS_TRIED] if self._kills_alone(death.script)), None)

    def _kills_alone(self, script: Script) -> bool:
        start = [_resource.setrlimit(_resource.RLIMIT_CORE, (0, 0)), os_.chdir(self._setting.working_folder)]
        items = [_MEMORY_LIMIT, os_.chdir(self._child.folder), *script.items]
        return self._child.kills_a_new_interpreter(self._setting.script(items, start).text())


def _on_repeating(death: Death) -> Death:
    assert death.call is not None
    return death._replace(script=death.call.repeated(), where=" as the call is repeated")


def may_wait(example: Example) -> bool:
    return any(records.of(op).running.waits for op in example.ops_called)
