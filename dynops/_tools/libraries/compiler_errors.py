"""What a compiler printed, cut down to its first errors, each at its place in the user's own files."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from dynops._core import _text

_SHOWN = 3
_WIDTH = 300
_PLACE = re.compile(r"(?:In file included from | +from )?(?P<place>(?P<file>\S.*?):\d+(?::\d+)?)[:,](?P<words>.*)")
_NO_HEADER = re.compile(r"fatal error: (?:(.+): No such file or directory|'(.+)' file not found)")
_QUOTED_SOURCE = re.compile(r" *\d* \|")


def summary(printed: str, library_folders: Sequence[str]) -> str:
    """Headers in `library_folders` are not the user's, so an error in one is shown at the line that led to it."""
    lines = [line for line in printed.splitlines() if line.strip() and not _QUOTED_SOURCE.match(line)]
    places = [*filter(None, map(_PLACE.match, lines))]
    errors = [at for at, place in enumerate(places) if re.match(" (fatal )?error: ", place["words"])]
    if not errors:  # the linker's, or one about a flag
        return "\n".join(_text.clip(line, _WIDTH) for line in lines[:_SHOWN])

    def shown(at: int, earlier: int, later: int) -> str:
        # GCC names the user's line before an error in a template, and Clang after it.
        near = [places[at], *reversed(places[earlier + 1 : at]), *places[at + 1 : later]]
        near.sort(key=lambda place: not place["words"])  # a line that only includes a header says least
        own = next((place for place in near if not place["file"].startswith(tuple(library_folders))), places[at])
        within = "" if own is places[at] else f" (in {places[at]['place'].rpartition('/')[2]})"
        return f"{own['place']}: {_text.clip(places[at]['words'], _WIDTH)}{within}"

    messages = [*dict.fromkeys(map(shown, errors, [-1, *errors], [*errors[1:], len(places)]))]
    rest = [f"... and {_text.count(len(messages) - _SHOWN, 'more error')}"] if len(messages) > _SHOWN else []
    return "\n".join(messages[:_SHOWN] + rest)


def hints(printed: str, sources: Sequence[Path]) -> Iterator[str]:
    """For a header that was not found, and that lies under a parent folder of a source."""
    parents = dict.fromkeys(parent for source in sources for parent in source.resolve().parents)
    folders = [folder for parent in parents for folder in (parent, parent / "include")]
    for header in dict.fromkeys(map("".join, _NO_HEADER.findall(printed))):
        if folder := next((each for each in folders if (each / header).is_file()), None):
            flag = f"-I{folder}"
            yield f"{header} lies in {folder}. Pass {shlex.quote('--flag=' + flag)}, or flags=[{flag!r}]."
