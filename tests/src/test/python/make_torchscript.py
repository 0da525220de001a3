"""Writes the TorchScript models that muster-djl's tests load, into the folder that is given."""

import io
import sys
import zipfile
from pathlib import Path

import torch
from torch import nn

FEATURES = 8
CLASSES = 3


class Masked(nn.Module):
    """Has a buffer that never changes."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mask", torch.tensor([1.0, 0.5] * (FEATURES // 2)))

    def forward(self, x):
        return x * self.mask


def tied():
    first, second = nn.Linear(FEATURES, FEATURES), nn.Linear(FEATURES, FEATURES)
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), Masked(), second, nn.Linear(FEATURES, CLASSES))


def normalized():
    return nn.Sequential(nn.BatchNorm1d(FEATURES), nn.Linear(FEATURES, CLASSES))


def save(model, file):
    """Leaves out the debug records, which have the paths of the sources."""
    whole = io.BytesIO()
    torch.jit.save(torch.jit.script(model), whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            if not name.endswith(".debug_pkl"):
                target.writestr(name, source.read(name))


torch.manual_seed(1)
save(tied(), Path(sys.argv[1]) / "tied.pt")
save(normalized(), Path(sys.argv[1]) / "normalized.pt")
