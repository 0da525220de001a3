"""Trains a small CNN on Fashion-MNIST, and goes on when a rank dies.

    muster run -n 3 --max-restarts 1 python/examples/fashion_mnist.py --kill-at 200

The data is that of Debian's package dataset-fashion-mnist (Xiao, Rasul and Vollgraf, Zalando Research, 2017).
"""

import argparse
import gzip
import hashlib
import os
import signal
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from muster.elastic import ElasticState

BATCH = 96


def read(folder: Path, part: str) -> tuple[torch.Tensor, torch.Tensor]:
    def values(name: str, header_bytes: int) -> torch.Tensor:
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(data), dtype=torch.uint8, offset=header_bytes)

    return values("images-idx3", 16).view(-1, 1, 28, 28), values("labels-idx1", 8).long()


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.BatchNorm2d(outputs), nn.ReLU())


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a CNN on Fashion-MNIST.")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--kill-at", type=int, metavar="STEP", help="rank 0 sends itself SIGKILL in this step")
    args = parser.parse_args()
    images, labels = read(args.data, "train")

    dist.init_process_group("muster")
    model = nn.Sequential(block(1, 16), block(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)

    state = ElasticState(model=model, optimizer=optimizer, schedule=schedule)
    for step in state.steps(args.steps):
        # The batch depends only on the step, and is divided among the ranks that are there.
        batch = torch.randint(len(labels), (BATCH,), generator=torch.Generator().manual_seed(step))
        own = batch[state.ranks.index(dist.get_rank()) :: len(state.ranks)]
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[own] / 255), labels[own]).backward()
        if step == args.kill_at and dist.get_rank() == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        state.average_gradients()
        optimizer.step()
        schedule.step()

    images, labels = read(args.data, "t10k")
    with torch.no_grad():
        accuracy = (model.eval()(images / 255).argmax(1) == labels).float().mean()
    weights = hashlib.sha256(repr([each.tolist() for each in model.state_dict().values()]).encode()).hexdigest()
    print(f"ranks {state.ranks}, accuracy {accuracy:.4f}, weights {weights[:16]}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
