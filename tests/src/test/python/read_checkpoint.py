"""Prints what the safetensors package finds in a checkpoint."""

import sys

from safetensors import safe_open

with safe_open(sys.argv[1], "numpy") as opened:
    print([(key, opened.metadata()[key]) for key in ("muster.checkpoint", "muster.step")])
    names = opened.keys()
    for name in names:
        array = opened.get_tensor(name)
        print(name, array.dtype, array.shape, array.min(), array.max())
