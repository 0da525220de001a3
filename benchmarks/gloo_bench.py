"""Times single calls of Gloo, in the way that `muster bench` times Muster's.

A trial is a run of back-to-back calls. Here it has at most 100 of them.

Usage: gloo_bench.py [--cuda] RANKS OPERATION BYTES...
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable

import torch
import torch.distributed as dist

MIN_TRIALS = 5
MEASURE_SECONDS = 0.5


def all_reduce(data: torch.Tensor, out: torch.Tensor) -> None:
    dist.all_reduce(data)


def send_recv(data: torch.Tensor, out: torch.Tensor) -> None:
    if dist.get_rank() == 0:
        dist.send(data, 1)
        dist.recv(data, 1)
    elif dist.get_rank() == 1:
        dist.recv(data, 0)
        dist.send(data, 0)


def batch_ring(data: torch.Tensor, out: torch.Tensor) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    ops = [dist.P2POp(dist.isend, data, (rank + 1) % ranks), dist.P2POp(dist.irecv, out, (rank - 1) % ranks)]
    for work in dist.batch_isend_irecv(ops):
        work.wait()


def synchronize(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize(device)


def slowest(seconds: float) -> float:
    value = torch.tensor(seconds, dtype=torch.float64)
    dist.all_reduce(value, dist.ReduceOp.MAX)
    return float(value)


def median_seconds(operation: Callable[[torch.Tensor, torch.Tensor], None], size: int, device: str) -> float:
    pattern = (torch.arange(size // 4, device=device) % 251 + 1).float() * (-1 if dist.get_rank() % 2 else 1)
    data, out = torch.empty_like(pattern), torch.empty_like(pattern)
    calls = min(max((32 << 20) // max(size, 1), 2), 100)

    def one_trial() -> float:
        data.copy_(pattern)
        synchronize(device)
        dist.barrier()
        began = time.perf_counter()
        for _ in range(calls):
            operation(data, out)
            synchronize(device)
        return slowest((time.perf_counter() - began) / calls)

    def median_of_trials() -> float:
        trials: list[float] = []
        start = time.perf_counter()
        while len(trials) < MIN_TRIALS or slowest(time.perf_counter() - start) < MEASURE_SECONDS:
            trials.append(one_trial())
        return statistics.median(trials)

    median_of_trials()  # A warm-up.
    return median_of_trials()


def run_rank(rank: int, ranks: int, store: str, name: str, sizes: list[int], cuda: bool) -> None:
    device = f"cuda:{rank % torch.cuda.device_count()}" if cuda else "cpu"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
    operation = {each.__name__: each for each in (all_reduce, send_recv, batch_ring)}[name]
    for size in sizes:
        seconds = median_seconds(operation, size, device) / (2 if operation is send_recv else 1)
        if rank == 0:
            print(f"{name},{size},{seconds * 1e6:.3f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    print("op,bytes,time_us", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        ranks, name, *sizes = [each for each in sys.argv[1:] if each != "--cuda"]
        count = int(ranks)
        arguments = (count, f"{folder}/store", name, [int(each) for each in sizes], "--cuda" in sys.argv)
        torch.multiprocessing.spawn(run_rank, arguments, nprocs=count)
