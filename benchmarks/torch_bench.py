"""Compares the backend "muster" with Gloo on 2 ranks, from PyTorch. The runs take turns, each in fresh processes.

Usage: torch_bench.py [RUNS], with a Python that has the package muster.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections import defaultdict

import muster.pg  # noqa: F401
import torch.distributed as dist

import ddp_bench
import gloo_bench

SIZES = {"8 B": 8, "64 KiB": 64 << 10, "1 MiB": 1 << 20, "16 MiB": 16 << 20}
NETWORKS = ["256x10", "1024x1024x10"]


def run_rank(backend: str) -> None:
    print(flush=True)  # PyTorch has been imported.
    sys.stdin.readline()
    began = time.perf_counter()
    dist.init_process_group(backend)
    seconds = {"init_process_group": time.perf_counter() - began}
    if dist.get_world_size() > 1:
        for name, size in SIZES.items():
            seconds[f"all-reduce of {name}"] = gloo_bench.median_seconds(gloo_bench.all_reduce, size, "cpu")
    for network in NETWORKS:
        seconds[f"DDP step of 784x{network}"] = ddp_bench.median_seconds(network)
    print(json.dumps(seconds), flush=True)
    dist.barrier()
    dist.destroy_process_group()
    os._exit(0)  # Gloo sometimes aborts the process while Python exits.


def run_job(backend: str, size: int) -> dict[str, float]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(size)}
    variables |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command, pipe = [sys.executable, __file__, "--rank", backend], subprocess.PIPE
    ranks = [
        subprocess.Popen(command, env={**os.environ, **variables, "RANK": str(rank)}, stdin=pipe, stdout=pipe)
        for rank in range(size)
    ]
    for each in ranks:
        assert each.stdout and each.stdout.readline()
    for each in ranks:
        assert each.stdin
        each.stdin.close()
    results = [json.loads(each.stdout.read().splitlines()[-1]) for each in ranks if each.stdout]
    if any(each.wait() for each in ranks):
        sys.exit(f"A rank of {backend} has failed.")
    return {name: max(result[name] for result in results) for name in results[0]}


def compare(runs: int) -> None:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(runs):
        for backend in "muster", "gloo":
            alone, pair = run_job(backend, 1), run_job(backend, 2)
            for name, seconds in pair.items():
                samples[name][backend].append(seconds)
                if name.startswith("DDP"):
                    samples["of that, added by the second rank to " + name[12:]][backend].append(seconds - alone[name])
    print("| | Muster, µs | Gloo, µs | Gloo / Muster |\n|---|--:|--:|--:|")
    for name, by_backend in samples.items():
        own, gloo = (statistics.median(by_backend[backend]) * 1e6 for backend in ("muster", "gloo"))
        print(f"| {name} | {own:,.0f} | {gloo:,.0f} | {gloo / own:.2f} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        run_rank(sys.argv[2])
    else:
        compare(int(sys.argv[1]) if sys.argv[1:] else 5)
