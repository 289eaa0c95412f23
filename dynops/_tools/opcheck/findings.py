"""What opcheck found."""

import dataclasses

from dynops._core import _text
from dynops._tools.display import Block, Code, Displayable, Title

KINDS = "crash", "hang", "read", "unwritten", "shape", "gradient", "graph"
CRASH, HANG, READ, UNWRITTEN, SHAPE, GRADIENT, GRAPH = KINDS


@dataclasses.dataclass(frozen=True)
class Finding:
    kind: str
    argument: str  # that a slip changed, or with respect to which a gradient is wrong; "" for an example as it is
    message: str
    call: str  # a whole script
    others: tuple[str, ...] = ()  # further slips in that argument with the same effect


@dataclasses.dataclass(frozen=True, repr=False)
class OpcheckReport(Displayable):
    """docs/reference.md explains the fields."""

    op: str
    ok: bool
    findings: tuple[Finding, ...]
    examples: int
    slips: int
    gradients: int
    unchecked: tuple[str, ...]

    def _blocks(self) -> list[Block]:
        verdict = _text.count(len(self.findings), "finding") if self.findings else "nothing found"
        if not (self.ok or self.findings):
            verdict = "a death without a known cause"
        tried = [_text.count(getattr(self, f"{noun}s"), noun) for noun in ("example", "slip", "gradient")]
        blocks: list[Block] = [Title(f"{self.op}: {verdict} in {_text.listing(tried, 'and')}")]
        for finding in self.findings:
            also = f"\nLikewise when {_text.listing(finding.others, 'or', 5)}." if finding.others else ""
            blocks += [f"{finding.kind}: {finding.message}{also}", Code(finding.call.rstrip())]
        return blocks + (["\n".join(f"Not checked: {line}" for line in self.unchecked)] if self.unchecked else [])
