"""The tensor store, for bytes and PyTorch's tensors. Java's `TensorStore` reads and writes the same values."""

import asyncio
import functools
import math
import os
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import jpype
import torch

from muster import _jvm
from muster._errors import translated
from muster._jvm import duration, java
from muster._tensors import Borrowed, torch_dtype
from muster._worker import Worker

__all__ = ["AsyncTensorStore", "PublishedVersion", "TensorStore"]

P = ParamSpec("P")
T = TypeVar("T")

_SLICE_S = 0.2
"""Python handles signals and cancellations between waits of this length."""

_TOO_SMALL = "but the buffer has only"


def _slices(timeout: float | None) -> Iterator[float]:
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        left = max(0.0, deadline - time.monotonic())
        yield min(left, _SLICE_S)
        if left <= _SLICE_S:
            return


def _views(lent: Borrowed, tensors: Mapping[str, torch.Tensor], is_output: bool) -> Any:
    if not isinstance(tensors, Mapping):
        raise TypeError(f"A {type(tensors).__name__} is no dict of tensors. Give one, such as `model.state_dict()`.")
    views = java.LinkedHashMap()
    for name, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f'"{name}" is a {type(tensor).__name__}. Give a flat dict of tensors.')
        views.put(name, lent.view(tensor, is_output, has_shape=True))
    return views


def _bytes_of(buffer: Any) -> torch.Tensor:
    """Returns a view of a tensor's or a buffer's bytes."""
    if not isinstance(buffer, torch.Tensor):
        view = memoryview(buffer)
        if view.readonly or not view.c_contiguous:
            raise TypeError("The buffer must be writable and contiguous, as a bytearray is.")
        return torch.frombuffer(view, dtype=torch.uint8) if view.nbytes else torch.empty(0, dtype=torch.uint8)
    if not (buffer.is_cpu and buffer.is_contiguous()):
        raise TypeError("The buffer must be a contiguous tensor on the CPU.")
    return buffer.detach().view(-1).view(torch.uint8)


def _registered(store: Any, memory: torch.Tensor) -> Any:
    return java.Views.buffer(store, memory.data_ptr(), memory.numel())


def _tensor_in(memory: torch.Tensor, found: Any) -> torch.Tensor:
    """Returns a view of the part of the memory that a Java tensor is on."""
    dtype, start = torch_dtype(found.dtype()), java.Views.addressOf(found) - memory.data_ptr()
    return memory[start : start + found.count() * dtype.itemsize].view(dtype).view(list(found.shape()))


class PublishedVersion:
    """One version of the tensors under a name. Until it is closed, the store neither evicts nor replaces it."""

    def __init__(self, store: Any, version: Any) -> None:
        self._store, self._version = store, version
        self.number = int(version.number())
        self.names = [str(name) for name in version.names()]

    @translated
    def get(self, name: str) -> torch.Tensor:
        memory = torch.empty(self._version.size(name), dtype=torch.uint8)
        with _registered(self._store, memory) as buffer:
            return _tensor_in(memory, self._version.getTensorInto(name, buffer))

    def get_all(self) -> dict[str, torch.Tensor]:
        return {name: self.get(name) for name in self.names}

    @translated
    def get_into(self, tensors: Mapping[str, torch.Tensor]) -> None:
        """Fills tensors by their names, such as those of `model.state_dict()`. If one does not fit, none is written."""
        lent = Borrowed()
        self._version.getInto(_views(lent, tensors, is_output=True))
        lent.copy_back()

    @translated
    def close(self) -> None:
        self._version.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class TensorStore:
    """A connection to a store. Threads may share it. Times are in seconds."""

    def __init__(self, store: Any, owner: "TensorStore | None" = None) -> None:
        self._java = store
        self._owner = owner or self
        _jvm.closers.add(self._owner.close)

    @property
    def _store(self) -> Any:
        _jvm.refuse_fork()
        return self._java

    @classmethod
    @translated
    def connect(cls, addresses: str | None = None) -> Self:
        """Connects to the nodes at `host:port,...`, or else to those that the variables and the settings file name."""
        options = java.StoreOptions.fromEnvironment(java.HashMap(dict(os.environ)))
        options = options if addresses is None else options.toBuilder().addresses(addresses).build()
        caller = Worker("muster-calls")
        try:
            return cls(caller.call(java.TensorStore.connect, options))
        finally:
            caller.stop()

    @classmethod
    @translated
    def embedded(cls, memory: int = 1 << 30) -> Self:
        """Starts a store of one node in this process, with that many bytes. Others can connect to its `addresses`."""
        return cls(java.TensorStore.embedded(java.StoreOptions.builder().memory(memory).build()))

    @property
    def addresses(self) -> str:
        return str(self._store.addresses())

    @property
    def aio(self) -> "AsyncTensorStore":
        """The same calls for asyncio."""
        return AsyncTensorStore(self)

    @translated
    def with_replicas(self, count: int) -> "TensorStore":
        """Returns a store on the same connection whose puts make that many replicas."""
        return TensorStore(self._store.withReplicas(count), self._owner)

    def with_pinning(self) -> "TensorStore":
        """Returns a store on the same connection whose puts are never evicted."""
        return TensorStore(self._store.withPinning(), self._owner)

    # Bytes.

    @translated
    def put(self, key: str, value: bytes | bytearray | memoryview) -> bool:
        """Stores a value. If the key has one, it keeps that, and this returns False."""
        return bool(self._store.put(key, _array(value)))

    @translated
    def upsert(self, key: str, value: bytes | bytearray | memoryview) -> None:
        self._store.upsert(key, _array(value))

    @translated
    def get(self, key: str) -> bytes | None:
        found = self._store.get(key)
        return bytes(memoryview(found.get())) if found.isPresent() else None

    @translated
    def get_into(self, key: str, buffer: Any) -> int | None:
        """Copies a value's bytes to the start of a bytearray, an array or a tensor, and returns how many they are."""
        memory = _bytes_of(buffer)
        with _registered(self._store, memory) as registered:
            found = self._store.getInto(key, registered)
        return int(found.getAsLong()) if found.isPresent() else None

    # Tensors.

    @translated
    def put_tensor(self, key: str, tensor: torch.Tensor) -> bool:
        lent = Borrowed()
        return bool(self._store.putTensor(key, lent.view(tensor, is_output=False, has_shape=True)))

    @translated
    def upsert_tensor(self, key: str, tensor: torch.Tensor) -> None:
        lent = Borrowed()
        self._store.upsertTensor(key, lent.view(tensor, is_output=False, has_shape=True))

    def get_tensor(self, key: str) -> torch.Tensor | None:
        while (size := self.size(key)) is not None:
            try:
                return self.get_tensor_into(key, torch.empty(size, dtype=torch.uint8))
            except ValueError as error:
                if _TOO_SMALL not in str(error):  # Otherwise a larger value has just replaced it.
                    raise
        return None

    @translated
    def get_tensor_into(self, key: str, buffer: Any) -> torch.Tensor | None:
        """Copies a tensor to a buffer of at least `size(key)` bytes, and returns a view of it there."""
        memory = _bytes_of(buffer)
        with _registered(self._store, memory) as registered:
            found = self._store.getTensorInto(key, registered)
            return _tensor_in(memory, found.get()) if found.isPresent() else None

    @translated
    def put_shards(self, key: str, tensor: torch.Tensor, ranks: int, dim: int = 0) -> bool:
        """Splits a tensor as `torch.chunk` does, and stores a shard for each rank. If any exists, it stores none."""
        lent = Borrowed()
        view = lent.view(tensor, is_output=False, has_shape=True)
        return bool(self._store.putShards(key, view, ranks, _dimension(tensor, dim)))

    @translated
    def upsert_shards(self, key: str, tensor: torch.Tensor, ranks: int, dim: int = 0) -> None:
        lent = Borrowed()
        view = lent.view(tensor, is_output=False, has_shape=True)
        self._store.upsertShards(key, view, ranks, _dimension(tensor, dim))

    def get_shard(self, key: str, rank: int) -> torch.Tensor | None:
        return self.get_tensor(f"{key}_tp_{rank}")

    # Versions.

    @translated
    def publish(self, name: str, tensors: Mapping[str, torch.Tensor]) -> int:
        """Makes a state dict visible at once, as the next version of a name, and returns its number."""
        lent = Borrowed()
        return int(self._store.publish(name, _views(lent, tensors, is_output=False)))

    @translated
    def await_version(self, name: str, after: int = 0, timeout: float | None = None) -> PublishedVersion | None:
        """Returns the latest version as soon as its number is above `after`, or None at the timeout. Close it."""
        for seconds in _slices(timeout):
            found = self._store.awaitVersion(name, after, duration(seconds))
            if found.isPresent():
                return PublishedVersion(self._store, found.get())
        return None

    @translated
    def unpublish(self, name: str) -> bool:
        return bool(self._store.unpublish(name))

    # Keys.

    @translated
    def exists(self, key: str) -> bool:
        return bool(self._store.exists(key))

    @translated
    def await_key(self, key: str, timeout: float | None = None) -> bool:
        """Returns whether the key has a value by the timeout."""
        return any(self._store.await_(key, duration(seconds)) for seconds in _slices(timeout))

    @translated
    def keys(self, prefix: str = "") -> list[str]:
        return [str(key) for key in self._store.keys(prefix).toList()]

    @translated
    def size(self, key: str) -> int | None:
        """Returns a value's bytes. A tensor's include its header."""
        found = self._store.size(key)
        return int(found.getAsLong()) if found.isPresent() else None

    @translated
    def remove(self, key: str) -> str:
        """Returns "removed", "absent", or "leased" if a recent read keeps the value from being removed."""
        return str(self._store.remove(key).name()).lower()

    @translated
    def close(self) -> None:
        if not _jvm.is_forked:
            _jvm.closers.discard(self._owner.close)
            self._owner._java.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _array(value: bytes | bytearray | memoryview) -> Any:
    return jpype.JArray(jpype.JByte)(value if isinstance(value, bytes) else memoryview(value).tobytes())


def _dimension(tensor: torch.Tensor, dim: int) -> int:
    return dim + tensor.dim() if -tensor.dim() <= dim < 0 else dim


def _in_thread(
    call: Callable[Concatenate[TensorStore, P], T],
) -> Callable[Concatenate["AsyncTensorStore", P], Coroutine[Any, Any, T]]:
    @functools.wraps(call)
    async def method(self: "AsyncTensorStore", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(call, self._store, *args, **kwargs)

    return method


class AsyncTensorStore:
    """The calls of a `TensorStore` as coroutines. Cancelling a wait ends it. Any other call runs to its end."""

    def __init__(self, store: TensorStore) -> None:
        self._store = store

    put = _in_thread(TensorStore.put)
    upsert = _in_thread(TensorStore.upsert)
    get = _in_thread(TensorStore.get)
    get_into = _in_thread(TensorStore.get_into)
    put_tensor = _in_thread(TensorStore.put_tensor)
    upsert_tensor = _in_thread(TensorStore.upsert_tensor)
    get_tensor = _in_thread(TensorStore.get_tensor)
    get_tensor_into = _in_thread(TensorStore.get_tensor_into)
    put_shards = _in_thread(TensorStore.put_shards)
    upsert_shards = _in_thread(TensorStore.upsert_shards)
    get_shard = _in_thread(TensorStore.get_shard)
    publish = _in_thread(TensorStore.publish)
    unpublish = _in_thread(TensorStore.unpublish)
    exists = _in_thread(TensorStore.exists)
    keys = _in_thread(TensorStore.keys)
    size = _in_thread(TensorStore.size)
    remove = _in_thread(TensorStore.remove)

    async def await_key(self, key: str, timeout: float | None = None) -> bool:
        for seconds in _slices(timeout):
            if await asyncio.to_thread(self._store.await_key, key, seconds):
                return True
        return False

    async def await_version(self, name: str, after: int = 0, timeout: float | None = None) -> PublishedVersion | None:
        for seconds in _slices(timeout):
            wait = asyncio.get_running_loop().run_in_executor(None, self._store.await_version, name, after, seconds)
            try:
                if version := await asyncio.shield(wait):
                    return version
            except asyncio.CancelledError:
                wait.add_done_callback(_close_unwanted)
                raise
        return None


def _close_unwanted(wait: "asyncio.Future[PublishedVersion | None]") -> None:
    if not wait.cancelled() and not wait.exception() and (version := wait.result()):
        version.close()
