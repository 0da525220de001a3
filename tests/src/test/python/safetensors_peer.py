"""Writes a sharded model with the safetensors package, or checks that files hold the same.

Usage: write FOLDER | check FILE...
"""

import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import deserialize, safe_open
from safetensors.numpy import save, save_file

DTYPES = ["?", "i1", "u1", "i2", "i4", "i8", "f2", ml_dtypes.bfloat16, "f4", "f8", "u2", "u4", "u8"]
DTYPES += [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
METADATA = {"format": "pt", "note": 'Ünïcode, "quotes"\nand a line'}


def counting(dtype, *shape):
    """Returns an array whose bytes count up in steps of 17, which makes NaNs too."""
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.arange(count) * 17 % (2 if dtype == "?" else 256)
    return raw.astype("u1").view(dtype).reshape(shape)


def shards():
    every = {f"all/{np.dtype(dtype).name}": counting(dtype, 3, 87) for dtype in DTYPES}
    odd = {"scalar": counting("i8"), "empty": counting("f4", 2, 0), "重み.😀": counting("f2", 3)}
    return {"1.safetensors": every, "2.safetensors": odd}


def write(folder):
    folder.mkdir()
    for file, tensors in shards().items():
        save_file(tensors, folder / file, METADATA)
    weight_map = {name: file for file, tensors in shards().items() for name in tensors}
    index = {"metadata": {"total_size": 0}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))


def describe(serialized):
    """Returns each tensor's dtype, shape and bytes. The package cannot make arrays of 8-bit floats."""
    return dict(deserialize(serialized))


def check(file):
    expected = save({name: array for each in shards().values() for name, array in each.items()})
    assert describe(Path(file).read_bytes()) == describe(expected), file
    with safe_open(file, "numpy") as opened:
        assert opened.metadata() == METADATA, opened.metadata()


if sys.argv[1] == "write":
    write(Path(sys.argv[2]))
else:
    for path in sys.argv[2:]:
        check(path)
    print(len(sys.argv) - 2, "files match")
