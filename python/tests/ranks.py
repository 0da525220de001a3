"""Runs a function or a program as the ranks of a job."""

import multiprocessing
import os
import socket
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

PROGRAMS = Path(__file__).parent / "programs"
LIMIT_S = 180

# The server imports PyTorch once for all tests. No JVM starts in it.
context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(["torch", "muster.pg", "pytest"])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def init(rank, size, seconds=60, **options):
    dist.init_process_group("muster", rank=rank, world_size=size, timeout=timedelta(seconds=seconds), **options)


def _main(body, index, environment, args):
    os.environ.update(environment)
    body(index, *args)
    if dist.is_initialized():
        dist.destroy_process_group()


def spawn(body, count, *args, killed=(), **variables):
    """Calls body(index, *args) in that many processes, which must all succeed, or die of SIGKILL if they are listed."""
    environment = {**os.environ, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), **variables}
    processes = [context.Process(target=_main, args=(body, index, environment, args)) for index in range(count)]
    deadline = time.monotonic() + LIMIT_S
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(max(0, deadline - time.monotonic()))
        assert [each.exitcode for each in processes] == [-9 if index in killed else 0 for index in range(count)]
    finally:
        for process in processes:
            process.kill()


def python(*args, status=0, **variables):
    """Runs Python, and returns what it has printed."""
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=LIMIT_S,
        check=False,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def muster(*args, **options):
    return python("-m", "muster", *args, **options)


def torchrun(count, *args):
    address = ["--master-addr", "127.0.0.1", "--local-addr", "127.0.0.1", "--master-port", free_port()]
    return python("-m", "torch.distributed.run", "--nproc-per-node", count, *address, *args)
