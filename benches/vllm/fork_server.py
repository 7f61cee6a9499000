"""Imports vLLM once, and forks a server for each connection to the Unix socket that is its argument.

A fork takes a tenth of the CPU and memory of a fresh start. The caller sends one line of JSON with `arguments` and
`log`. The server lives until that connection closes, so it ends however the caller does.
"""

import gc
import importlib
import json
import multiprocessing
import os
import signal
import socket
import sys

import vllm.entrypoints.cli.main
import vllm.v1.engine.utils

# What `vllm serve` would otherwise import anew in each fork.
PRELOADED = [
    "sleeping_worker",
    "vllm.entrypoints.cli.benchmark.main",
    "vllm.entrypoints.cli.launch",
    "vllm.entrypoints.cli.openai",
    "vllm.entrypoints.cli.run_batch",
    "vllm.entrypoints.cli.serve",
    "vllm.v1.core.sched.scheduler",
    "vllm.v1.engine.async_llm",
    "vllm.v1.engine.core",
    "vllm.v1.executor.uniproc_executor",
]


def run_vllm(arguments: list[str], log_path: str) -> None:
    log = os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    sys.argv = ["vllm", *arguments]
    vllm.entrypoints.cli.main.main()


def supervise(connection: socket.socket) -> None:
    """Runs one server in a process group of its own, and ends the group when the connection closes."""
    os.setpgid(0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    caller = connection.makefile()
    order = json.loads(caller.readline())
    if os.fork() == 0:
        run_vllm(order["arguments"], order["log"])
        return
    try:
        caller.read()
    finally:
        os.killpg(0, signal.SIGKILL)


def main() -> None:
    for module in PRELOADED:
        importlib.import_module(module)
    # vLLM would spawn its engine process, which imports everything again.
    vllm.v1.engine.utils.get_mp_context = lambda: multiprocessing.get_context("fork")
    # The collector would write to every object, and so unshare their pages.
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    listener = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            supervise(connection)
            return
        connection.close()


if __name__ == "__main__":
    main()
