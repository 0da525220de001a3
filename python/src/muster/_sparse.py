"""The all-reduce of a sparse tensor, such as the gradient of a sparse embedding."""

import ctypes
import math

import torch


def encode(tensor: torch.Tensor) -> bytes:
    """Returns the indices and then the values."""
    merged = tensor.detach().coalesce().cpu()
    parts = merged.indices().contiguous(), merged.values().contiguous()
    return b"".join(ctypes.string_at(part.data_ptr(), part.nbytes) for part in parts)


def describe(tensor: torch.Tensor) -> bytes:
    """Returns what must be alike on all ranks."""
    return f"{tensor.dtype}{list(tensor.shape)} with {tensor.sparse_dim()} sparse dimensions\n".encode()


def write_sum(contributions: list[bytes], tensor: torch.Tensor) -> None:
    """Replaces a tensor with the sum of those that have been encoded, in their order."""
    dimensions, value_shape = tensor.sparse_dim(), tensor.shape[tensor.sparse_dim() :]
    entry_bytes = 8 * dimensions + math.prod(value_shape) * tensor.element_size()
    total = torch.zeros_like(tensor, device="cpu")
    for data in filter(None, contributions):
        count = len(data) // entry_bytes
        split = 8 * dimensions * count
        indices = torch.frombuffer(bytearray(data[:split]), dtype=torch.int64).view(dimensions, count)
        values = torch.frombuffer(bytearray(data[split:]), dtype=tensor.dtype).view(count, *value_shape)
        total += torch.sparse_coo_tensor(indices, values, tensor.shape, check_invariants=True)
    with torch.no_grad():
        tensor.copy_(total.coalesce())
