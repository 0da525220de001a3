"""PyTorch's tensors as Muster's."""

import functools
from collections.abc import Iterable
from typing import Any

import jpype
import torch

from muster._jvm import java, list_of

_DTYPE_NAMES = {
    torch.bool: "BOOL",
    torch.int8: "INT8",
    torch.int16: "INT16",
    torch.int32: "INT32",
    torch.int64: "INT64",
    torch.uint8: "UINT8",
    torch.uint16: "UINT16",
    torch.uint32: "UINT32",
    torch.uint64: "UINT64",
    torch.float8_e4m3fn: "FLOAT8_E4M3",
    torch.float8_e5m2: "FLOAT8_E5M2",
    torch.float16: "FLOAT16",
    torch.bfloat16: "BFLOAT16",
    torch.float32: "FLOAT32",
    torch.float64: "FLOAT64",
}
_TORCH_DTYPES = {name: dtype for dtype, name in _DTYPE_NAMES.items()}


@functools.cache
def java_dtype(dtype: torch.dtype) -> Any:
    if dtype not in _DTYPE_NAMES:
        raise TypeError(f"Muster has no dtype {dtype}. Convert the tensor, or pass `tensor.view(torch.uint8)`.")
    return java.DType.valueOf(_DTYPE_NAMES[dtype])


def torch_dtype(dtype: Any) -> torch.dtype:
    return _TORCH_DTYPES[str(dtype.name())]


def longs(values: Iterable[int]) -> Any:
    return jpype.JArray(jpype.JLong)(list(values))


class Borrowed:
    """The tensors of one operation. It keeps their memory alive, and lends copies of those that are not contiguous."""

    __slots__ = ("_copies", "_lent")

    def __init__(self) -> None:
        self._lent: list[torch.Tensor] = []
        self._copies: list[tuple[torch.Tensor, torch.Tensor]] = []

    def view(self, tensor: torch.Tensor, is_output: bool, has_shape: bool = False) -> Any:
        """Returns a Java tensor on the elements in row-major order. A flat one counts a complex number as two."""
        if tensor.layout is not torch.strided:
            raise TypeError(f"This call takes dense tensors, not {tensor.layout}. Pass `tensor.to_dense()`.")
        if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
            copy = tensor.detach().resolve_conj().resolve_neg().contiguous()
            if is_output:
                self._copies.append((tensor, copy))
            tensor = copy
        if tensor.is_complex() and not has_shape:
            tensor = torch.view_as_real(tensor)
        self._lent.append(tensor)
        address, dtype, count = tensor.data_ptr(), java_dtype(tensor.dtype), tensor.numel()
        if count and not address:
            raise TypeError(
                f"This {type(tensor).__name__} on {tensor.device} has no memory of its own."
                " Pass a plain tensor, such as a DTensor's `to_local()`."
            )
        if tensor.is_cpu and not has_shape:
            return java.Views.flat(address, dtype, count)
        shape = longs(tensor.shape if has_shape else [count])
        if tensor.is_cpu:
            return java.Views.shaped(address, dtype, shape)
        if not tensor.is_cuda:
            raise TypeError(f"Muster takes tensors on the CPU or a CUDA device, not on {tensor.device}.")
        stream = torch.cuda.current_stream(tensor.device).cuda_stream
        return java.CudaTensors.wrap(jpype.JLong(address), tensor.get_device(), jpype.JLong(stream), dtype, shape)

    def views(self, tensors: Iterable[torch.Tensor], is_output: bool) -> Any:
        return list_of(self.view(tensor, is_output) for tensor in tensors)

    def copy_back(self) -> None:
        """Writes the results to the outputs that were lent as copies."""
        for tensor, copy in self._copies:
            with torch.inference_mode():  # The only mode in which every kind of tensor may be written.
                tensor.copy_(copy)
            if tensor.is_cuda:  # The program may go on in another thread, on another stream.
                torch.cuda.current_stream(tensor.device).synchronize()
