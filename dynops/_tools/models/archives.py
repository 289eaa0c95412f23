"""Models packed in a tar or a zip file."""

import bz2
import collections
import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from dynops._core import _text
from dynops._tools.models.paths import error

T = TypeVar("T")

MAX_BYTES = 16 << 30  # unpacked
MAX_MEMBERS = 100_000
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
_FORMATS = {".zip": "zip", ".tar": "tar", ".gz": "gztar", ".tgz": "gztar", ".bz2": "bztar", ".xz": "xztar"}

_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def format_of(path: Path) -> str | None:
    """The name that `shutil` has for an archive's format."""
    return _FORMATS.get(path.suffix.lower())


def _limited(archive: Path, members: Iterable[tuple[T, int]]) -> Iterator[T]:
    total = 0
    for count, (member, size) in enumerate(members, 1):
        total += size
        if total > MAX_BYTES or count > MAX_MEMBERS:
            limit = f"{MAX_BYTES >> 30} GiB in {MAX_MEMBERS:,} files"
            raise error(archive, f"the archive is too large: the limit is {limit}")
        yield member


def _is_one_compressed_file(archive: Path) -> bool:
    decompress = _OPENERS.get(archive.suffix.lower())
    if decompress is None or ".tar." in archive.name.lower() or tarfile.is_tarfile(archive):
        return False
    with decompress(archive) as reader:
        return bool(reader.read(1))


def unpack(archive: Path, folder: Path) -> None:
    """Nothing is written outside the folder, and nothing past the limits."""
    if format_of(archive) != "zip" and not hasattr(tarfile, "data_filter"):
        raise error(archive, "this Python's tarfile cannot unpack an archive safely, so unpack it first")
    try:
        if _is_one_compressed_file(archive):
            raise error(archive, "this is one compressed file, and no tar archive; unpack it first")
        if format_of(archive) == "zip":
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder, list(_limited(archive, ((m, m.file_size) for m in zipped.infolist()))))
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(folder, _limited(archive, ((m, m.size) for m in tar)), filter="data")
                # The checksum of a compressed file comes after the end of the tar in it.
                rest = iter(lambda: tar.fileobj.read(1 << 20), b"")
                collections.deque(_limited(archive, ((None, len(block)) for block in rest)), 0)
    except getattr(tarfile, "FilterError", ()) as failure:
        raise error(archive, f"the archive is not safe to unpack: {_text.clip(str(failure), 160)}") from None
    # A zip file raises the last for a password, or for a compression that Python lacks.
    except (*_DAMAGE, OSError, KeyError, RuntimeError) as failure:
        if getattr(failure, "errno", None):  # gzip and bz2 raise OSError too, but without a number
            raise
        raise error(archive, f"the archive is truncated or corrupt ({_text.clip(str(failure), 120)})") from None


def pack(folder: Path, like: Path, target: Path) -> None:
    """Writes an archive of the folder's contents, in the format of another."""
    Path(shutil.make_archive(str(target), format_of(like) or "", folder)).rename(target)
