"""The process between opcheck and its children. It hands each question to a child, and times the answer.

A question is a pickled call and its seconds, or None to end the child. An answer is pickled too; or it is the child's
exit code, or None if the time ran out.
"""

import contextlib
import gc
import multiprocessing
import os
import pickle
import resource
import signal
import tempfile
from multiprocessing.connection import Connection, wait

from dynops._core.schema import kernels
from dynops._oplib import index

_FATAL = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL, signal.SIGBUS)


def _serve(server: Connection, inherited: list[Connection], memory: int, folder: str) -> None:
    for connection in inherited:
        connection.close()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # a lower limit is in force
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    for number in _FATAL:
        signal.signal(number, signal.SIG_DFL)  # TensorFlow's handler takes long to print a stack
    os.chdir(tempfile.mkdtemp(dir=folder))  # a slip may make a file of any name
    while True:
        question = server.recv_bytes()
        os.ftruncate(2, 0)
        try:
            function, arguments = pickle.loads(question)
            answer = pickle.dumps((function(*arguments), None))
        except Exception as error:
            answer = pickle.dumps((None, error))
        server.send_bytes(answer)


def _keep_one(parent: Connection, memory: int, folder: str) -> None:
    """Returns when the child is gone."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, [ours, parent], memory, folder))
    child.start()
    theirs.close()
    try:
        while question := parent.recv():
            try:
                ours.send_bytes(question[0])
                # The parent says nothing meanwhile, unless by ending.
                answer = ours.recv_bytes() if ours in wait([ours, parent], question[1]) else None
            except (EOFError, ConnectionError):
                child.join()
                return parent.send(child.exitcode)
            parent.send(answer)
            if answer is None:
                return
    finally:
        child.kill()
        child.join()


def main(descriptor: str, memory: str, folder: str) -> None:
    index.load_all()
    kernels.register_xla()  # as each child would, at a cost
    gc.freeze()  # or each child's first collection would copy all that was imported
    gc.enable()
    with Connection(int(descriptor)) as parent, contextlib.suppress(EOFError, ConnectionError):
        while True:
            _keep_one(parent, int(memory), folder)
