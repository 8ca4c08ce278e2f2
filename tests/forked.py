"""Real processes, forked from one that has the libraries imported: that takes longer than most tests' own work.

They run on the CPU, and end without Python's own shutdown. A test of how a command starts or exits needs a fresh one.
"""

import multiprocessing
import os
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["preloaded"])


def run_python(words, environment, folder, output):
    for descriptor in 1, 2:
        os.dup2(output.fileno(), descriptor)
    output.close()
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")


class Forked:
    """As much of `subprocess.Popen` as the tests use, for `python SCRIPT` and `python -m MODULE`."""

    def __init__(self, command, env, cwd=None):
        reader, writer = CONTEXT.Pipe(duplex=False)
        arguments = command[1:], env | {"CUDA_VISIBLE_DEVICES": ""}, cwd or Path.cwd(), writer
        self._process = CONTEXT.Process(target=run_python, args=arguments)
        with reader, writer:
            self._process.start()
            self.stdout = os.fdopen(os.dup(reader.fileno()))
        self.pid = self._process.pid
        self._output = ThreadPoolExecutor(1).submit(self.stdout.read)

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self):
        self._process.join()

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self, timeout):
        output = self._output.result(timeout)
        self.wait()
        return output, None
