"""Times a training step of DistributedDataParallel over Gloo, in the way that DjlStepBench times Muster's.

Usage: ddp_bench.py RANKS NETWORK..., where a network is the widths of its layers: 256x10.
"""

import statistics
import sys
import tempfile
import time
from itertools import pairwise

import torch
import torch.distributed as dist

from gloo_bench import slowest

BATCH_PER_RANK = 32
STEPS_PER_TRIAL = 10


def median_seconds(network: str) -> float:
    widths = [784, *map(int, network.split("x"))]
    layers = [part for pair in pairwise(widths) for part in (torch.nn.ReLU(), torch.nn.Linear(*pair))][1:]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers), gradient_as_bucket_view=True)
    optimizer = torch.optim.Adam(model.parameters())
    images, labels = torch.randn(BATCH_PER_RANK, 784), torch.randint(10, (BATCH_PER_RANK,))

    def median_of_trials(seconds: float) -> float:
        trials: list[float] = []
        while sum(trials) < seconds or len(trials) < 5:
            dist.barrier()
            began = time.perf_counter()
            for _ in range(STEPS_PER_TRIAL):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(images), labels).backward()
                optimizer.step()
            trials.append(slowest(time.perf_counter() - began))
        return statistics.median(trials) / STEPS_PER_TRIAL

    median_of_trials(2)  # A warm-up.
    return median_of_trials(2)


def run_rank(rank: int, ranks: int, store: str, networks: list[str]) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
    for network in networks:
        seconds = median_seconds(network)
        if rank == 0:
            print(f"\nstep,{network},{seconds * 1e6:.1f}", flush=True)
    dist.barrier()  # A rank can hang in its teardown if the other has already gone.
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        count = int(sys.argv[1])
        torch.multiprocessing.spawn(run_rank, (count, f"{folder}/store", sys.argv[2:]), nprocs=count)
