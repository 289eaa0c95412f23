"""Loading, and its refusals. The ops come through TensorFlow's C interface, which needs none of its slow headers."""

import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import child

import dynops
from dynops._tools.libraries import building

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

REGISTERS = """
extern "C" {
void* TF_NewStatus();
void* TF_NewOpDefinitionBuilder(const char*);
void TF_OpDefinitionBuilderAddInput(void*, const char*);
void TF_RegisterOpDefinition(void*, void*);
void* TF_NewKernelBuilder(const char*, const char*, void*, void (*)(void*, void*), void*);
void TF_RegisterKernelBuilder(const char*, void*, void*);
}
static void op(const char* name, const char* input = "x: float") {
  void* builder = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderAddInput(builder, input);
  TF_RegisterOpDefinition(builder, TF_NewStatus());
}
static void kernel(const char* name) {
  TF_RegisterKernelBuilder(name, TF_NewKernelBuilder(name, "CPU", 0, [](void*, void*) {}, 0), TF_NewStatus());
}
static int done = (%s, 0);
"""
CALLS = """namespace tensorflow { struct OpRegistry { static void* Global(); }; }
void* registry = tensorflow::OpRegistry::Global();"""
TAKES_A_STRING = """#include <string>
namespace tensorflow { struct OpDefBuilder { OpDefBuilder(std::string); }; }
void f() { tensorflow::OpDefBuilder builder("a"); }"""


@pytest.fixture
def library(tmp_path):
    def build(name, text, *flags):
        (source := tmp_path / f"{name}.cc").write_text(text)
        return Path(shutil.copy(building.built([source], flags), source.with_suffix(".so")))

    return build


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("void launch(int);\nvoid f() { launch(1); }", [], "It uses launch, which no source defines"),
        ("#include <string>\nnamespace tensorflow { void Gone(std::string); }\nvoid f() { tensorflow::Gone({}); }", [],
         r"another version of TensorFlow: \S+ does not have tensorflow::Gone"),
        ("namespace absl { inline namespace lts_20200923 { void Old(); } }\nvoid f() { absl::Old(); }", [],
         "another version of TensorFlow"),
        ("namespace tensorflow { void Gone(); }\nvoid f() { tensorflow::Gone(); }", [], "another version"),
        (TAKES_A_STRING, ["-U_GLIBCXX_USE_CXX11_ABI", "-D_GLIBCXX_USE_CXX11_ABI=0"], "-D_GLIBCXX_USE_CXX11_ABI=1"),
        ("int stop = (__builtin_abort(), 0);", [], "Loading it ends the process with SIGABRT"),
        (REGISTERS % 'op("MatMul")', [], "The op MatMul is registered already.* restart"),
        (REGISTERS % 'kernel("Neg")', [], "It has a kernel for Neg, which has such a kernel already"),
        (REGISTERS % 'op("Misspelt", "x: flaot")', [], "refuses one of its ops: .*flaot"),
    ],
    ids=["undefined", "version", "abseil", "no strings", "abi", "abort", "op", "kernel", "bad op"],
)  # fmt: skip
def test_a_library_that_cannot_load_gets_its_cause(library, text, flags, words):
    with pytest.raises(dynops.LoadError, match=f"^Cannot load bad.so. .*{words}") as caught:
        dynops.load(library("bad", text, *flags))
    assert "_ZN" not in str(caught.value)


def test_a_function_of_ones_own_in_tensorflows_namespace(tmp_path):
    (tmp_path / "own.cc").write_text("namespace tensorflow { void Launch(); }\nvoid f() { tensorflow::Launch(); }")
    with pytest.raises(dynops.LoadError, match="It uses tensorflow::Launch, which no source defines"):
        dynops.load(tmp_path / "own.cc")


def test_what_it_is_linked_to(tmp_path):
    def cause(text, *flags):
        words = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", tmp_path / "op.so", "-Wl,--no-as-needed", *flags]
        subprocess.run(words, input=text, text=True, check=True)
        with pytest.raises(dynops.LoadError) as caught:
            dynops.load(tmp_path / "op.so")
        return str(caught.value)

    assert "It is not linked to TensorFlow, which has tensorflow::OpRegistry::Global" in cause(CALLS)
    for name, words in (
        ("libtensorflow_framework.so.1", "another version"),
        ("libcudart.so.9", "needs libcudart"),
    ):
        shutil.copy(tmp_path / "op.so", tmp_path / name)
        assert words in cause("", f"-L{tmp_path}", f"-l:{name}")
    (tmp_path / "op.so").write_text("not a library, but long enough to be read as the header of one" * 2)
    with pytest.raises(dynops.LoadError, match="no library for this system"):
        dynops.load(tmp_path / "op.so")


def test_a_second_build_is_refused_and_the_first_goes_on(library):
    text = REGISTERS % 'op("Once"), kernel("Once")'

    def program():
        import os
        import pathlib
        import sys

        import pytest
        import tensorflow as tf

        import dynops

        first, second, bare, kernel = map(pathlib.Path, sys.argv[1:])
        tf.load_op_library(os.path.relpath(first))
        assert dynops.load(first) == dynops.load(first) == ["Once"]
        for again in (second, second.with_suffix(".cc")):
            with pytest.raises(dynops.LoadError, match=r"Once is registered already.* restart"):
                dynops.load(again)
        os.replace(second, first)
        with pytest.raises(dynops.LoadError, match=r"An earlier build was loaded from this path.* restart"):
            dynops.load(first)
        dynops.ops.Once()(1.0)

        assert dynops.load(bare) == dynops.load(bare) == ["Bare"]
        with pytest.raises(dynops.NoKernelError):
            dynops.ops.Bare()(1.0)
        dynops.load(kernel)
        dynops.ops.Bare()(1.0)

    bare, kernel = library("bare", REGISTERS % 'op("Bare")'), library("kernel", REGISTERS % 'kernel("Bare")')
    child(program, library("first", text), library("second", text), bare, kernel)
