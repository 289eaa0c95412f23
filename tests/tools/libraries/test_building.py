"""Builds and their cache. These sources leave out TensorFlow's headers, which take ten seconds to compile."""

import concurrent.futures
import ctypes
import os
import shutil
import signal
import threading
import time

import pytest
from helpers import command

import dynops
from dynops._tools.libraries import building, compiler, compiler_errors

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "my $öps #1"
    folder.mkdir()
    (folder / "a number.h").write_text("#ifndef NUMBER\n#define NUMBER 1\n#endif\n")
    (folder / "op.cc").write_text('#include "a number.h"\nextern "C" int number() { return NUMBER; }\n')
    return folder / "op.cc"


@pytest.fixture
def wrapper(tmp_path, monkeypatch):
    """Makes CXX a script, which runs some lines of shell before each compilation of a source."""

    def write(lines=":"):
        script = tmp_path / "my compiler"
        script.write_text(f'#!/bin/sh\ncase "$*" in *" -c "*) {lines};; esac\nexec g++ "$@"\n')
        script.chmod(0o755)
        monkeypatch.setenv("CXX", str(script))

    return write


def number(*sources, flags=()):
    return ctypes.CDLL(str(building.built(sources, flags))).number()


def test_a_build_is_kept_until_something_changes(source, wrapper, tmp_path):
    log, header = tmp_path / "log", source.with_name("a number.h")
    wrapper(f"echo >> {log}")

    def built(*flags):
        return number(source, flags=flags), len(log.read_text())

    assert built() == built() == (1, 1)
    header.touch()
    assert built() == (1, 1)
    assert built("-DNUMBER=2") == built("-DNUMBER=2") == (2, 2)
    before = header.stat()
    header.write_text(header.read_text().replace("1", "3"))
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert built() == (3, 3)
    source.write_text(source.read_text().replace("NUMBER", "NUMBER + 1"))
    assert built() == (4, 4)
    wrapper(f"echo  >> {log}")
    assert built() == (4, 5)
    assert sorted(file.name for file in source.parent.iterdir()) == ["a number.h", "op.cc"]


def test_it_optimises_and_links_several_sources(source):
    other = source.parent / "more" / "op.cc"
    other.parent.mkdir()
    other.write_text("#ifdef __OPTIMIZE__\nint other() { return 7; }\n#endif\n")
    source.write_text('int other();\nextern "C" int number() { return other(); }\n')
    assert number(source, other) == 7


def test_a_header_that_changes_during_the_build_is_read_again(source, tmp_path, monkeypatch):
    make = compiler.make_library

    def make_and_edit(*arguments):
        made = make(*arguments)
        source.with_name("a number.h").write_text("#define NUMBER 5\n")
        return made

    with monkeypatch.context() as patch:
        patch.setattr(compiler, "make_library", make_and_edit)
        assert number(source) == 1
    assert number(source) == 5


def test_two_at_once_build_once(source, wrapper, tmp_path):
    wrapper(f"echo >> {tmp_path / 'log'}")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert [*pool.map(number, [source] * 3)] == [1, 1, 1]
    assert (tmp_path / "log").read_text() == "\n"


def test_an_interrupted_build_leaves_nothing(source, wrapper, tmp_path, cache, monkeypatch, capsys):
    monkeypatch.setattr(compiler, "_SECONDS_BETWEEN_LINES", 0.01)
    started = tmp_path / "pid"
    wrapper(f"sleep 0.1; echo $$ > {started}.new; mv {started}.new {started}; exec sleep 600")

    def interrupt():
        while not started.exists():
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        number(source)
    signal.signal(signal.SIGINT, handler)
    assert {file.name for file in cache.rglob("*") if file.is_file()} <= {"lock"}
    assert not os.path.exists(f"/proc/{started.read_text().strip()}")
    assert "dynops: building op.cc (" in capsys.readouterr().err


def test_the_cache_is_private_and_bounded(source, cache, monkeypatch):
    monkeypatch.setattr(building, "_FOLDERS_KEPT", 2)
    assert [number(source, flags=[f"-DNUMBER={n}"]) for n in range(3)] == [0, 1, 2]
    assert len([*cache.rglob("*.so")]) == 2 and (cache / "dynops" / "builds").stat().st_mode & 0o077 == 0


def test_an_error_comes_short_with_its_place_first(source):
    source.write_text("int f() { return absent; }\n" + "".join(f"int g{n} = gone{n};\n" for n in range(50)))
    done = command("build", source, "-o", source.with_name("op.so"))
    first, _, _, rest, log = done.stderr.splitlines()[-5:]
    assert first.startswith(f"dynops: {source}:1:18: error: 'absent'") and rest == "... and 48 more errors"
    assert done.returncode == 2 and "compiler.log" in log and len([*source.parent.iterdir()]) == 2


@pytest.mark.parametrize("name", ["g++", "clang++"])
def test_an_error_in_a_template_is_shown_at_the_users_line(source, name, monkeypatch):
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    monkeypatch.setenv("CXX", name)
    source.write_text("#include <algorithm>\nstruct A {};\nA f(A a) { return std::min(a, a); }\n")
    with pytest.raises(dynops.LoadError) as caught:
        dynops.load(source)
    assert str(caught.value).startswith(f"{source}:3:") and "(in stl_algobase.h:" in str(caught.value)


def test_a_linkers_error_is_passed_on():
    assert compiler_errors.summary("/usr/bin/ld: cannot find -lgone\n", ()) == "/usr/bin/ld: cannot find -lgone"


def test_without_a_compiler(source, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(dynops.LoadError, match="CXX names 'no-such-compiler'"):
        dynops.load(source)
    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(dynops.LoadError, match=r"no C\+\+ compiler. Install g\+\+"):
        dynops.load(source)


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        (["op.cc", "kernel.cu.cc"], "CUDA source, .* dynops.fallback"),
        (["a number.h"], "is a header"),
        (["gone.cc"], "There is no gone.cc"),
        (["."], "is a folder"),
        ([["op.cc"]], "one by one"),
        ([], "takes the paths"),
    ],
)
def test_what_is_no_source(source, paths, words, monkeypatch):
    monkeypatch.chdir(source.parent)
    with pytest.raises(dynops.LoadError, match=words):
        dynops.load(*paths)


def test_the_command_writes_only_its_output(source):
    text, output = source.read_text(), source.with_name("op.so")
    assert "must be a library" in command("build", source, "-o", source).stderr and source.read_text() == text
    assert "Cannot write" in command("build", source, "-o", source.with_name("gone") / "op.so").stderr
    assert command("build", source, "-o", output, "--flag=-DNUMBER=6").returncode == 0
    assert ctypes.CDLL(str(output)).number() == 6 and len([*source.parent.iterdir()]) == 3
