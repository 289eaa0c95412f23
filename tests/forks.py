"""Processes for the tests, forked from one that has imported TensorFlow and nothing else."""

import contextlib
import multiprocessing
import os
import resource
import signal
import sys
import types
from pathlib import Path

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["preloaded"])
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))


def run_script(source, arguments, paths):
    """In a child, with 8 GiB of memory. `paths` take what it prints, and its errors."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    resource.setrlimit(resource.RLIMIT_DATA, (8 << 30, 8 << 30))
    for descriptor, path in enumerate(paths, 1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    sys.argv = arguments
    exec(source, {"__name__": "__main__"})


def _serve(connection, folder, log, with_keras, cwd, path):
    from dynops._tools.opcheck import child, fork_server

    os.chdir(cwd)
    sys.path[:] = path
    os.setsid()
    os.environ.update(child._ENVIRONMENT)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    fork_server.main(os.dup(connection.fileno()), child.GIBIBYTES << 30, folder)


def start_opchecks_server(*arguments):
    """Takes the place of opcheck's `_start_server`, which imports TensorFlow, in tests of other things."""
    process = FORKS.Process(target=_serve, args=(*arguments, os.getcwd(), sys.path))
    process.start()
    return types.SimpleNamespace(pid=process.pid, wait=process.join)


def make_opcheck_start_quickly():
    """The same for a test's child process. Call it first: the servers are forked from a copy that is made now."""
    from dynops._tools.opcheck import child

    ours, theirs = multiprocessing.Pipe()
    if os.fork() == 0:
        ours.close()
        with contextlib.suppress(EOFError):
            while True:
                server = multiprocessing.get_context("fork").Process(target=_serve, args=theirs.recv())
                server.start()
                theirs.send(server.pid)
        os._exit(0)

    def start(*arguments):
        ours.send((*arguments, os.getcwd(), sys.path))
        return types.SimpleNamespace(pid=ours.recv(), wait=lambda: None)

    child._start_server = start
