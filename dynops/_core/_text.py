"""Wording shared by messages and reports. Whatever comes from outside is kept short and inert."""

import difflib
import keyword
import reprlib
from collections.abc import Iterable
from typing import Any

_RESERVED = frozenset({"new", "add_control_input", "build", "build_instance", "op", "name", "scope"})
_brief = reprlib.Repr()
_brief.maxlevel = 2
_brief.maxlist = _brief.maxtuple = 5
_brief.maxstring = _brief.maxother = 60


def brief(value: object) -> str:
    """A one-line repr of bounded length."""
    return clip(_brief.repr(value), 80)


def clip(text: str, limit: int) -> str:
    """`text` on one line, cut to `limit` characters."""
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def count(number: int, noun: str) -> str:
    """'1 tensor', '2 tensors', '3 entries'."""
    if number != 1:
        noun = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number} {noun}"


def edge(tensor: Any) -> str:
    """'float32[2, 3]', for a tensor or a spec."""
    return f"{tensor.dtype.name}{'[...]' if tensor.shape.rank is None else tensor.shape.as_list()}"


def failure(error: BaseException, limit: int = 300) -> str:
    return f"{type(error).__name__}: {clip(str(error), limit)}"


def listing(items: Iterable[str], last: str = "or", limit: int = 24) -> str:
    """'a, b or c', with the items past `limit` only counted."""
    words = list(items)
    if len(words) > limit:
        words[limit:] = [f"{len(words) - limit} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that none acts on a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def python_name(name: str) -> str:
    """The name of an op, argument or attr as it is written in Python."""
    return name + "_" if name in _RESERVED or keyword.iskeyword(name) else name.replace(">", "_")


def suggestion(name: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' with the nearest of the known names, or ''."""

    def fold(word: str) -> str:
        return word.replace("_", "").lower()

    folded = {fold(word): word for word in known}
    wanted = fold(name)[:100]
    if wanted in folded:
        return f" Did you mean {folded[wanted]!r}?"
    # TensorFlow abbreviates: Multiply is Mul, and reduce_sum is Sum.
    parts = [w for w in folded if len(w) > 2 and (wanted.startswith(w) or wanted.endswith(w))]
    near = difflib.get_close_matches(wanted, folded)
    best = difflib.get_close_matches(wanted, near, 1, cutoff=0.8)
    words = list(dict.fromkeys([*best, *sorted(parts, key=len, reverse=True)[:2], *near]))[:3]
    return f" Did you mean {listing(repr(folded[w]) for w in words)}?" if words else ""
