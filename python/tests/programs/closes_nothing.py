"""Exits with status 3 while a group, a store and a future are open, and prints its process id last."""

import faulthandler
import os
import sys

import torch
import torch.distributed as dist

import muster.pg  # noqa: F401
from muster.store import TensorStore

dist.init_process_group("muster", rank=0, world_size=1)
faulthandler.enable()
store = TensorStore.embedded(1 << 20)
store.put("key", b"value")
for _ in range(30_000):  # The JVM compiles code that relies on its handler of SIGSEGV.
    dist.all_reduce(torch.ones(1))
future = dist.irecv(torch.zeros(1), 0).get_future()
print(os.getpid())
sys.exit(3)
