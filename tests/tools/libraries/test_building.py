"""Builds and their cache. These sources leave out TensorFlow's headers, which take ten seconds to compile."""

import concurrent.futures
import ctypes
import os
import select
import shutil
import signal
import subprocess
import threading
import time

import pytest
from forks import FORKS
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


def archive(folder, value, *options):
    folder.mkdir(exist_ok=True)
    (folder / "helper.cc").write_text(f"int helper() {{ return {value}; }}")
    subprocess.run(["g++", "-fPIC", "-c", "helper.cc"], cwd=folder, check=True)
    subprocess.run(["ar", "rcs", *options, "libhelper.a", "helper.o"], cwd=folder, check=True)


@pytest.mark.parametrize("options", [[], ["-T"]], ids=["whole", "thin"])
def test_a_static_library_that_changes_or_is_shadowed(source, tmp_path, options):
    source.write_text('int helper();\nextern "C" int number() { return helper(); }\n')
    flags = [f"-L{tmp_path / 'first'}", "-L", str(tmp_path / "second"), "-lhelper"]
    for folder, value in (("second", 5), ("second", 6), ("first", 7)):
        archive(tmp_path / folder, value, *options)
        assert number(source, flags=flags) == value


def test_a_new_header_that_shadows_an_old_one(source, tmp_path):
    source.write_text(
        '#include "pkg/n.h"\n#if __has_include("more.h")\n#include "more.h"\n#endif\n'
        'extern "C" int number() { return N; }'
    )
    flags = [f"-I{tmp_path / 'first'}", f"-I{tmp_path / 'second'}"]
    for value, folder in enumerate([tmp_path / "second", tmp_path / "first", source.parent]):
        (folder / "pkg").mkdir(parents=True)
        (folder / "pkg" / "n.h").write_text(f"#define N {value}\n")
        assert number(source, flags=flags) == value
    (tmp_path / "second" / "more.h").write_text("#undef N\n#define N 9\n")
    assert number(source, flags=flags) == 9


def test_sources_behind_links(source, tmp_path):
    (inner := source.parent / "inner").mkdir()
    (inner / "op.cc").write_text('#include "../a number.h"\nextern "C" int number() { return NUMBER; }')
    (tmp_path / "folder").symlink_to(inner)
    (tmp_path / "file.cc").symlink_to(source)
    (tmp_path / "a number.h").write_text("#define NUMBER 3\n")  # beside the link, where "folder/.." does not lead
    linked = building.existing_file(tmp_path / "folder" / "op.cc")
    assert number(linked) == 1
    source.with_name("a number.h").write_text("#define NUMBER 2\n")
    assert number(linked) == 2
    (tmp_path / "a number.h").unlink()
    assert number(tmp_path / "file.cc") == 2


def test_a_library_that_is_cut_short_is_built_again(source):
    library = building.built([source], [])
    library.write_bytes(library.read_bytes()[:1000])
    assert number(source) == 1


def test_a_library_that_would_not_load_is_not_written(source):
    source.write_text("void one(); void two(int); extern int three;\nvoid f() { one(); two(three); }")
    done = command("build", source, "-o", source.with_name("op.so"))
    assert done.returncode == 2 and all(name in done.stderr.partition("It uses")[2] for name in ("one", "two", "three"))
    assert sorted(file.name for file in source.parent.iterdir()) == ["a number.h", "op.cc"]


def test_a_header_under_a_parent_folder_gets_a_hint(tmp_path):
    (package := tmp_path / "project" / "pkg").mkdir(parents=True)
    (package / "n.h").write_text("")
    (package / "op.cc").write_text('#include "pkg/n.h"\n')
    assert f"--flag=-I{package.parent}" in command("build", package / "op.cc", "-o", tmp_path / "op.so").stderr


def _build_with(source, environment):
    os.environ.update(environment)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    building.built([source], [])


def test_a_process_that_is_terminated_leaves_no_compiler(source, wrapper, tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    wrapper(f"exec sleep 600 > {pipe}")
    process = FORKS.Process(target=_build_with, args=(source, dict(os.environ)))
    monkeypatch.undo()  # or the server of forks might start with this compiler, and keep it for other tests
    process.start()
    with open(pipe, "rb") as held_by_the_compiler:
        process.terminate()
        assert select.select([held_by_the_compiler], [], [], 300)[0] and held_by_the_compiler.read() == b""
    process.join()


@pytest.mark.parametrize("name", ["dynops", "dynops/builds"])
def test_a_cache_that_others_can_write_to_is_refused(source, cache, name):
    assert number(source) == 1 and (cache / name).stat().st_mode & 0o077 == 0
    (cache / name).chmod(0o777)
    with pytest.raises(dynops.LoadError, match="Others can write to the cache folder"):
        number(source)
