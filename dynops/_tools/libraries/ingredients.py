"""What a library was made from, as the compiler and the linker tell it, and whether they would still read the same."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

_SEARCHED = re.compile(r'^ (\S.*)|^ignoring nonexistent directory "(.*)"', re.MULTILINE)
_ASKED_FOR = re.compile(rb'__has_include(?:_next)?\s*\(\s*[<"]([^>"]+)')
_SHARED = re.compile(r"\.(so(\.\d+)*|dylib|tbd)$")


class Ingredients(NamedTuple):
    files: list[str]  # whose contents went into the library. No path is resolved, since a link may change.
    folders: list[str]  # that were searched
    names: list[str]  # that were searched for. A new file of such a name in such a folder may shadow the old one.
    is_complete: bool  # if not, the library must be built anew each time

    def digest(self) -> str:
        """It changes with any of that. Raises OSError if a file is gone."""
        digest = hashlib.sha256()
        for name in self.files:
            digest.update(os.fsencode(name) + hashlib.sha256(Path(name).read_bytes()).digest())
        for path in self.findable():
            digest.update(os.fsencode(path) + b"\0")
        return digest.hexdigest()[:24]

    def findable(self) -> Iterator[str]:
        by_first_part: dict[str, list[str]] = {}
        for name in self.names:
            by_first_part.setdefault(name.partition("/")[0], []).append(name)
        for folder in self.folders:
            with contextlib.suppress(OSError):  # the folder may come later
                for part in sorted(by_first_part.keys() & {".", "..", *os.listdir(folder)}):
                    yield from filter(os.path.isfile, (os.path.join(folder, name) for name in by_first_part[part]))


def of(rules: Iterable[str], searched: str, linked: str, flags: Sequence[str], work: Path) -> Ingredients:
    """From the compiler's rules for make, its list of folders, and the linker's list of files."""

    def absolute(paths: Iterable[str]) -> set[str]:
        found = (os.path.join(os.getcwd(), path) for path in paths if path)
        return {path for path in found if not path.startswith(str(work))}

    headers = absolute(name for rule in rules for name in _names_in_rule(rule))
    own = {name for name in headers if not name.startswith((tf.sysconfig.get_include(), "/usr/include", "/usr/lib"))}
    listed = searched.partition("End of search list")[0].rpartition(" -v ")[2]
    folders = absolute(map("".join, _SEARCHED.findall(listed))) | set(map(os.path.dirname, own))
    names = {
        name.removeprefix(start)
        for folder in folders
        if (start := os.path.join(folder, ""))
        for name in headers
        if name.startswith(start)
    }
    names |= {os.fsdecode(name) for file in own for name in _ASKED_FOR.findall(Path(file).read_bytes())}
    folders = {folder for folder in folders if not folder.startswith(tf.sysconfig.get_include())}  # its version tells

    # Linkers name a member of an archive as "(archive)member" or "archive(member)".
    traced = [part for line in linked.splitlines() for part in (line, *re.split("[()]", line)) if os.path.isfile(part)]
    libraries = absolute(traced)
    archives = {name for name in libraries if not _SHARED.search(name)}
    stems = {os.path.basename(name).partition(".")[0] for name in libraries}
    names |= {f"{stem}.{ending}" for stem in stems for ending in ("a", "so", "dylib")}
    words = [word for flag in flags for word in (flag, *re.split("[,=]", flag))]
    folders |= absolute(word.removeprefix("-L") for word in words if word.startswith("-L") or os.path.isdir(word))
    folders |= absolute(os.environ.get("LIBRARY_PATH", "").split(os.pathsep))

    files = headers | archives | absolute(filter(os.path.isfile, words))  # a flag may name a script for the linker
    # Flags from a file, and the members of a thin archive, lie where nothing tells of them.
    is_hidden = any(word.startswith("@") for word in words) or any(map(_is_thin, archives))
    is_complete = bool(traced) and "End of search list" in searched and not is_hidden
    return Ingredients(sorted(files), sorted(folders), sorted(names), is_complete)


def _names_in_rule(rule: str) -> list[str]:
    """What an object depends on."""
    line = rule.replace("\\\n", " ").splitlines()[0].removeprefix("object:")
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", name) for name in re.findall(r"(?:\\ |[^ ])+", line)]


def _is_thin(archive: str) -> bool:
    with open(archive, "rb") as file:
        return file.read(7) == b"!<thin>"
