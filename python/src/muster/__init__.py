"""Muster for PyTorch.

`muster.pg` is a backend for torch.distributed, `muster.elastic` keeps a training loop going through the loss of a rank,
and `muster.store` is the tensor store. They run Muster's Java library in this process.
"""

from muster._errors import (
    CollectiveMismatchError,
    DivergenceError,
    EvictedError,
    MusterError,
    OperationTimeoutError,
    RankFailedError,
    RendezvousError,
    RevokedError,
    StoreFullError,
)

__all__ = [
    "CollectiveMismatchError",
    "DivergenceError",
    "EvictedError",
    "MusterError",
    "OperationTimeoutError",
    "RankFailedError",
    "RendezvousError",
    "RevokedError",
    "StoreFullError",
]
