import sys

import jpype
import torch
import torch.distributed as dist

from muster import pg

dist.init_process_group("muster")
data = torch.tensor([2.0])
dist.all_reduce(data)
print(f"Python has {data.item()}", sys.argv[1:], jpype.JClass("java.lang.System").getProperty("note"))
assert pg.get_active_ranks(dist.group.WORLD) == [0, 1]
