"""Trains with each of PyTorch's kinds of parallelism, and writes the final weights to a file: BACKEND FOLDER."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

import muster.pg  # noqa: F401


def mlp(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(9, 64), nn.ReLU(), nn.Linear(64, 5))


def train(model, optimizer=None, seed=None, batch=lambda random: torch.randn(8, 9, generator=random)):
    optimizer = optimizer or torch.optim.Adam(model.parameters(), lr=0.01)
    random = torch.Generator().manual_seed(dist.get_rank() if seed is None else seed)
    for _ in range(6):
        optimizer.zero_grad()
        model(batch(random)).square().mean().backward()
        optimizer.step()
    state = model.state_dict().items()
    return {name: (each.full_tensor() if isinstance(each, DTensor) else each).clone() for name, each in state}


def ddp():
    model = mlp(dist.get_rank()).append(nn.BatchNorm1d(5))
    model.unused = nn.Parameter(torch.ones(3))
    return train(DistributedDataParallel(model, find_unused_parameters=True, bucket_cap_mb=0.001))


def ddp_sparse():
    torch.manual_seed(0)
    model = DistributedDataParallel(nn.Embedding(20, 4, sparse=True))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    return train(model, optimizer, batch=lambda random: torch.randperm(20, generator=random)[:8])


def ddp_fp16_hook():
    model = DistributedDataParallel(mlp())
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    return train(model)


def ddp_hook_that_waits_in_callbacks():
    model = DistributedDataParallel(mlp())
    state = powerSGD_hook.PowerSGDState(None, matrix_approximation_rank=1, start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return train(model)


def zero():
    model = DistributedDataParallel(mlp())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.01)
    weights = train(model, optimizer)
    optimizer.consolidate_state_dict()
    return weights | ({"moment": optimizer.state_dict()["state"][2]["exp_avg"]} if dist.get_rank() == 0 else {})


def sharded(seed=0):
    model, mesh = mlp(seed), init_device_mesh("cpu", (dist.get_world_size(),))
    for module in model[0], model[2], model:
        fully_shard(module, mesh=mesh)
    return model, torch.optim.Adam(model.parameters(), lr=0.01)


def fsdp2():
    return train(*sharded())


def tensor_parallel():
    mesh = init_device_mesh("cpu", (1, dist.get_world_size()), mesh_dim_names=("data", "tensor"))
    return train(parallelize_module(mlp(), mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()}), seed=7)


def checkpoint():
    model, optimizer = sharded()
    train(model, optimizer)
    weights, moments = get_state_dict(model, optimizer)
    dcp.async_save({"model": weights, "optimizer": moments}, checkpoint_id=FOLDER / "checkpoint").result()
    uninterrupted = train(model, optimizer)

    model, optimizer = sharded(seed=1)
    weights, moments = get_state_dict(model, optimizer)
    dcp.load({"model": weights, "optimizer": moments}, checkpoint_id=FOLDER / "checkpoint")
    set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)
    resumed = train(model, optimizer)
    torch.testing.assert_close(resumed, uninterrupted, rtol=0, atol=0)
    return resumed


FOLDER = Path(sys.argv[2])
JOBS = [ddp, ddp_sparse, ddp_fp16_hook, ddp_hook_that_waits_in_callbacks, zero, fsdp2, tensor_parallel, checkpoint]
dist.init_process_group(sys.argv[1])
torch.save({job.__name__: job() for job in JOBS}, FOLDER / f"{dist.get_rank()}.pt")
dist.barrier()
dist.destroy_process_group()
