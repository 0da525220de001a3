"""Prints how PyTorch converts and adds its 8-bit floats, for core/src/test/resources/float8.txt.

Each line has a dtype, the SHA-256 of the sums of all pairs of codes, and the float bits of each code.
Every NaN is written as the canonical one, unless an overflow has made it.
"""

import hashlib

import torch

for name, dtype in [("FLOAT8_E4M3", torch.float8_e4m3fn), ("FLOAT8_E5M2", torch.float8_e5m2)]:
    values = torch.arange(256, dtype=torch.uint8).view(dtype).float()
    sums = values[:, None] + values[None, :]
    codes = torch.where(sums.isnan(), 0x7F, sums.to(dtype).view(torch.uint8))
    bits = torch.where(values.isnan(), 0x7FC00000, values.view(torch.int32))
    print(name, hashlib.sha256(bytes(codes.flatten().tolist())).hexdigest(), *bits.tolist())
