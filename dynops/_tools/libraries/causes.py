"""Why a library does not load, in place of the loader's message and its mangled name."""

import ctypes
import ctypes.util
import os
import re
import shutil
import subprocess
from pathlib import Path

import tensorflow as tf

from dynops._core import _text

_TENSORFLOWS = re.compile(r"(\w+ for )?(\S+ )?(tensorflow|tsl|xla|absl|google::protobuf)::|TF_")
_BUILD_AGAIN = "Build it again from its sources, with dynops.load or dynops build."


def of(library: Path, message: str, is_our_build: bool) -> str:
    """`message` is the loader's."""
    if missing := re.search(r"undefined symbol: (\w+)|[Ss]ymbol not found\D*?\b_(_Z\w+)", message):
        return _of_symbol(library, missing[1] or missing[2], is_our_build)
    if needed := re.match(r"(\S+): cannot open shared object file", message):
        if needed[1].startswith("libtensorflow"):
            return f"It was built for another version of TensorFlow, and needs {needed[1]}. {_BUILD_AGAIN}"
        return f"It needs {needed[1]}, which is not found. Install that, or add its folder to LD_LIBRARY_PATH."
    words = _text.clip(message.rpartition(f"{library.name}: ")[2], 300)
    if re.search("ELF|file too short|cannot open shared object", words):
        return f"It is no library for this system ({words})."
    return f"{words}."


def _of_symbol(library: Path, symbol: str, is_our_build: bool) -> str:
    name, shown = _demangled(symbol), _shown(symbol)
    for file in sorted(Path(tf.sysconfig.get_lib()).glob("libtensorflow_*"), reverse=True):
        if hasattr(ctypes.CDLL(str(file)), symbol):
            if "framework" in file.name:
                return f"It is not linked to TensorFlow, which has {shown}. {_BUILD_AGAIN}"
            return f"It uses {shown}, which is in {file.name}. Build it with the flag -l:{file.name}."
    every = dict.fromkeys([shown, *map(_shown, _undefined(library) if is_our_build else ())])
    undefined = f"It uses {_text.listing(every, 'and', len(every))}, which no source defines."
    advice = "Add the source or the library that does. If that is CUDA code, leave its kernel out."
    if not _TENSORFLOWS.match(name):
        return f"{undefined} {advice}"
    contents, wanted = library.read_bytes(), tf.sysconfig.CXX11_ABI_FLAG
    if _has_other_abi(contents, wanted) and not _has_other_abseil(contents):
        return f"It was built with the other C++ ABI, and needs -D_GLIBCXX_USE_CXX11_ABI={wanted}. {_BUILD_AGAIN}"
    if is_our_build:
        return f"{undefined} {advice}"
    return (
        f"It was built for another version of TensorFlow: {tf.__version__} does not have {shown}. {_BUILD_AGAIN} "
        "If that function is the library's own, no source defines it."
    )


def _shown(symbol: str) -> str:
    name = _demangled(symbol)
    return _text.clip(re.sub(r"\[abi:\w+\]", "", name.partition("(")[0] or name), 200)


def _undefined(library: Path) -> list[str]:
    """All the symbols that the library lacks. Loading it stops at the first."""
    if not shutil.which("ldd"):
        return []
    folders = os.pathsep.join(filter(None, [tf.sysconfig.get_lib(), os.environ.get("LD_LIBRARY_PATH")]))
    done = subprocess.run(["ldd", "-r", library], capture_output=True, env=os.environ | {"LD_LIBRARY_PATH": folders})
    found = re.findall(r"undefined symbol: (\w+).*\t\((.*)\)", os.fsdecode(done.stdout + done.stderr))
    return [symbol for symbol, user in found if user == str(library)]


def _has_other_abi(library: bytes, wanted: int) -> bool:
    """The two have different names for std::string."""
    has_old, has_new = bool(re.search(rb"_ZNK?Ss|ERKSs|ESs", library)), b"7__cxx11" in library
    return has_old and not has_new if wanted else has_new


def _has_other_abseil(library: bytes) -> bool:
    """The names of Abseil, which TensorFlow includes, hold the date of its release."""
    options = Path(tf.sysconfig.get_include(), "absl", "base", "options.h").read_bytes()
    return any(date not in options for date in set(re.findall(rb"lts_\d{8}", library)))


def _demangled(symbol: str) -> str:
    demangle = ctypes.CDLL(ctypes.util.find_library("stdc++") or "libc++.dylib")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    return str((demangle(symbol.encode(), None, None, None) or symbol.encode()).decode())
