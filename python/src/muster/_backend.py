"""A Java group as a ProcessGroup of torch.distributed. The names of its methods are PyTorch's."""

# PyTorch's methods have several overloads, of which torch.distributed calls the one with lists and options.
# mypy: disable-error-code="override"

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from muster import _jvm, _sparse
from muster._errors import CollectiveMismatchError, RankFailedError, translated
from muster._jvm import java
from muster._tensors import Borrowed, longs
from muster._work import Check, Operations, Work
from muster._worker import Worker

NAME = "muster"

IN, OUT = False, True


class Backend(dist.ProcessGroup):
    def __init__(
        self, group: Any, caller: Worker, store: dist.Store, limit: float, active_ranks: Tensor | None
    ) -> None:
        super().__init__(max(group.rank(), 0), max(group.size(), 1))  # type: ignore[call-arg]
        self.group = group
        self.caller = caller
        """Makes the calls that Java has only in a blocking form."""

        self.timeout = math.inf
        """The seconds after which Java ends an operation."""

        self._store = store
        self._async = group.async_()
        self._operations = Operations(limit)
        self._active_ranks = active_ranks
        self._name = self._description = ""
        self._rank, self._size = 0, 1
        self._absent: tuple[int | None, list[int]] = (None, [])  # An epoch, and the slots that are empty in it.
        self.refresh()
        _jvm.closers.add(self.shutdown)

    # Membership.

    def refresh(self, least_size: int = 0) -> None:
        """Takes over the Java group's rank, size and view, which may have changed."""
        view = self.group.view()
        self._absent = (None, [])
        self._rank, self._size = max(int(self.group.rank()), 0), max(int(view.size()), self._size, least_size)
        ranks = dist.distributed_c10d._world.pg_group_ranks
        if self in ranks and self is dist.group.WORLD:
            ranks[self] = {rank: rank for rank in range(self._size)}
        if self._active_ranks is not None:
            active = set(view.active())
            flags = torch.tensor([rank in active for rank in range(self._size)])
            with torch.inference_mode():
                self._active_ranks.resize_(self._size).copy_(flags)

    def _note_epoch(self, operation: Any, epoch: int) -> list[int]:
        """Returns the slots that have not contributed to a collective."""
        known, absent = self._absent
        if epoch != known:
            self.refresh()
            contributors = set(operation.await_().contributors())
            absent = [rank for rank in range(self._size) if rank not in contributors]
            self._absent = (epoch, absent)
        return absent

    def _require_all(self, operation: Any, epoch: int) -> None:
        """PyTorch's own code would take the zeros in a lost rank's block for data."""
        absent = self._note_epoch(operation, epoch)
        if absent and self._active_ranks is None:
            raise RankFailedError(
                f"The result has no data from the ranks {absent}, which have died or left. To train on without them, use"
                " muster.elastic.ElasticState. To have their data count as zeros, make the group with"
                " pg_options=pg.BackendOptions(active_ranks).",
                absent,
            )

    # What PyTorch asks of a group.

    def getBackendName(self) -> str:
        return NAME

    def getRank(self) -> int:
        return self._rank

    def getSize(self) -> int:
        return self._size

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def get_group_store(self) -> dist.Store:
        return self._store

    def _get_backend(self, device: torch.device) -> Any:
        return self

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), torch.device("cuda")] if torch.cuda.is_available() else [torch.device("cpu")]

    @translated
    def shutdown(self) -> None:
        if not _jvm.is_forked:
            _jvm.closers.discard(self.shutdown)
            self.group.close()
            self.caller.stop()
            self._operations.completer.stop()

    def abort(self) -> None:
        self.shutdown()

    # Reductions.

    @translated
    def allreduce(self, tensors: list[Tensor] | Tensor, opts: Any = None) -> Work:
        tensor = _only(tensors)
        if tensor.is_sparse:
            return self._allreduce_sparse(tensor, opts)
        lent = _borrow()
        return self._work([self._async.allReduce(lent.view(tensor, OUT), _op(opts))], lent, [tensor])

    def _allreduce_sparse(self, tensor: Tensor, opts: Any) -> Work:
        if _op(opts) != java.ReduceOp.SUM:
            raise ValueError("The all-reduce of a sparse tensor takes only ReduceOp.SUM.")
        header = _sparse.describe(tensor)
        gathered = [
            bytes(each)
            for each in self.caller.call(self.group.allGatherBytes, header + _sparse.encode(tensor)).values()
        ]
        if not all(each.startswith(header) for each in gathered):
            raise CollectiveMismatchError(f"Not every rank has all-reduced a sparse {header.decode().strip()}.")
        _sparse.write_sum([each[len(header) :] for each in gathered], tensor)
        return self._work([], Borrowed(), [tensor])

    @translated
    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        lent = _borrow()
        return self._work([self._async.allReduceAll(lent.views(tensors, OUT), _op(opts))], lent, tensors)

    @translated
    def reduce(self, tensors: list[Tensor], opts: Any) -> Work:
        tensor, root, lent = _only(tensors), _root(opts), _borrow()
        view = lent.view(tensor, root == self._rank)
        return self._work([self._async.reduce(view, _op(opts), root)], lent, [tensor])

    @translated
    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any = None) -> Work:
        lent = _borrow()
        views = lent.views(inputs[0], IN), lent.view(_only(outputs), OUT)
        return self._work([self._async.reduceScatterList(*views, _op(opts))], lent, outputs)

    def _reduce_scatter_base(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_tensor_coalesced([output], [input], opts)

    @translated
    def reduce_scatter_tensor_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        lent, op = _borrow(), _op(opts)
        pairs = _pairs(lent, inputs, outputs)
        return self._several(
            lambda pair: self._async.reduceScatter(*pair, op), pairs, lent, outputs, self._check_of_reduction()
        )

    # Collectives that move data.

    @translated
    def broadcast(self, tensors: list[Tensor] | Tensor, opts: Any) -> Work:
        tensor, root, lent = _only(tensors), _root(opts), _borrow()
        return self._work([self._async.broadcast(lent.view(tensor, root != self._rank), root)], lent, [tensor])

    @translated
    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        lent = _borrow()
        views = lent.view(_only(inputs), IN), lent.views(outputs[0], OUT)
        return self._gathering([self._async.allGatherList(*views)], lent, outputs[0])

    def _allgather_base(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.allgather_into_tensor_coalesced([output], [input])

    @translated
    def allgather_into_tensor_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        lent = _borrow()
        pairs = _pairs(lent, inputs, outputs)
        return self._several(lambda pair: self._async.allGather(*pair), pairs, lent, outputs, self._require_all)

    @translated
    def allgather_coalesced(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        lent = _borrow()
        by_input = zip(inputs, zip(*outputs, strict=True), strict=True)
        pairs = [(lent.view(input, IN), lent.views(blocks, OUT)) for input, blocks in by_input]
        results = [tensor for of_rank in outputs for tensor in of_rank]
        return self._several(lambda pair: self._async.allGatherList(*pair), pairs, lent, results, self._require_all)

    @translated
    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any) -> Work:
        lent, blocks = _borrow(), outputs[0] if outputs else []
        views = lent.view(_only(inputs), IN), lent.views(blocks, OUT)
        return self._gathering([self._async.gatherList(*views, _root(opts))], lent, blocks)

    @translated
    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any) -> Work:
        lent = _borrow()
        views = lent.views(inputs[0] if inputs else [], IN), lent.view(_only(outputs), OUT)
        return self._work([self._async.scatterList(*views, _root(opts))], lent, outputs)

    @translated
    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        lent = _borrow()
        return self._gathering(
            [self._async.allToAllList(lent.views(inputs, IN), lent.views(outputs, OUT))], lent, outputs
        )

    @translated
    def alltoall_base(
        self, output: Tensor, input: Tensor, output_rows: list[int], input_rows: list[int], opts: Any = None
    ) -> Work:
        lent = _borrow()
        sent = lent.view(input, IN), self._counts(input, input_rows)
        received = lent.view(output, OUT), self._counts(output, output_rows)
        return self._gathering([self._async.allToAll(*sent, *received)], lent, [output])

    def _counts(self, tensor: Tensor, rows: list[int]) -> Any:
        if not rows and len(tensor) % self._size:
            raise ValueError(f"{len(tensor)} rows cannot be split evenly among {self._size} ranks. Give split sizes.")
        per_row = math.prod(tensor.shape[1:]) * (2 if tensor.is_complex() else 1)
        return longs(count * per_row for count in rows or [len(tensor) // self._size] * self._size)

    @translated
    def barrier(self, opts: Any = None) -> Work:
        lent = _borrow()
        return self._work([self._async.barrier()], lent, [])

    # Messages.

    @translated
    def send(self, tensors: list[Tensor], peer: int, tag: int = 0) -> Work:
        lent = _borrow()
        return Work(self._operations, [self.group.isend(lent.view(_only(tensors), IN), peer, tag)], lent, tensors, None)

    @translated
    def recv(self, tensors: list[Tensor], peer: int, tag: int = 0) -> Work:
        lent = _borrow()
        return Work(
            self._operations, [self.group.irecv(lent.view(_only(tensors), OUT), peer, tag)], lent, tensors, None
        )

    def recv_anysource(self, tensors: list[Tensor], tag: int = 0) -> Work:
        return self.recv(tensors, java.ProcessGroup.ANY_SOURCE, tag)

    def _work(self, parts: Sequence[Any], lent: Borrowed, outputs: list[Tensor]) -> Work:
        """Returns the work of a collective whose result is right without the ranks that have been lost."""
        return Work(self._operations, parts, lent, outputs, self._check_of_reduction())

    def _check_of_reduction(self) -> Check:
        """In a backward pass, the caller is code like DistributedDataParallel's, which divides by the group's size."""
        return self._note_epoch if torch._C._current_graph_task_id() < 0 else self._require_all

    def _gathering(self, parts: Sequence[Any], lent: Borrowed, outputs: list[Tensor]) -> Work:
        """Returns the work of a collective whose result has a block from every rank."""
        return Work(self._operations, parts, lent, outputs, self._require_all)

    def _several(
        self, start: Callable[[Any], Any], arguments: list[Any], lent: Borrowed, outputs: list[Tensor], check: Check
    ) -> Work:
        """Starts a collective for each argument. If one is refused, the work keeps the tensors of those before it."""
        parts = []
        try:
            for each in arguments:
                parts.append(start(each))
        finally:
            work = Work(self._operations, parts, lent, outputs, check)
        return work


def _borrow() -> Borrowed:
    _jvm.refuse_fork()
    return Borrowed()


def _pairs(lent: Borrowed, inputs: list[Tensor], outputs: list[Tensor]) -> list[tuple[Any, Any]]:
    return [(lent.view(input, IN), lent.view(output, OUT)) for input, output in zip(inputs, outputs, strict=True)]


def _only(tensors: list[Tensor] | Tensor) -> Tensor:
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise ValueError(f"The call has {len(tensors)} tensors for this rank. Give it one.")
    return tensors[0]


def _root(opts: Any) -> int:
    return int(getattr(opts, "rootRank", opts))


def _op(opts: Any) -> Any:
    """Takes a call's options, or the op itself, or None for a sum."""
    op = dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)
    return _java_op(getattr(op, "op", op))


@functools.cache
def _java_op(op: Any) -> Any:
    if op == dist.ReduceOp.PREMUL_SUM:
        raise ValueError("Muster has no PREMUL_SUM. Multiply the tensor, and use ReduceOp.SUM.")
    return java.ReduceOp.valueOf(op.name)
