"""Every call, dtype and op that Gloo has gives Gloo's result, however the tensors lie in memory."""

import itertools

import torch
import torch.distributed as dist
from ranks import init, spawn

SIZE, ROOT = 3, 1
DTYPES = [
    *(torch.bool, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128),
]
OPS = [getattr(dist.ReduceOp, name) for name in ("SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR")]


class Tensors:
    """Makes the same tensors each time. Their values are so small that every order of reducing them is exact."""

    def __init__(self, dtype, columns, is_strided):
        self.dtype, self.columns, self.is_strided = dtype, columns, is_strided
        self.random = torch.Generator().manual_seed(dist.get_rank())

    def __call__(self, rows=2):
        values = torch.randint(4, (rows, self.columns, 2), generator=self.random)
        values = torch.view_as_complex(values.float()) if self.dtype.is_complex else values[..., 0]
        values = values.to(self.dtype).contiguous()
        return (
            torch.empty(self.columns, 2 * rows, dtype=self.dtype).t()[::2].copy_(values) if self.is_strided else values
        )

    def list(self):
        return [self() for _ in range(SIZE)]


def all_reduce(new, **options):
    data = new()
    return dist.all_reduce(data, **options), [data]


def all_reduce_coalesced(new, **options):
    data = [new(1), new(3)]
    return dist.all_reduce_coalesced(data, **options), data


def reduce(new, **options):
    data = new()
    return dist.reduce(data, ROOT, **options), [data] if dist.get_rank() == ROOT else []


def reduce_scatter(new, **options):
    out = new()
    return dist.reduce_scatter(out, new.list(), **options), [out]


def reduce_scatter_tensor(new, **options):
    out = new()
    return dist.reduce_scatter_tensor(out, new(2 * SIZE), **options), [out]


def broadcast(new, **options):
    data = new()
    return dist.broadcast(data, ROOT, **options), [data]


def all_gather(new, **options):
    out = new.list()
    return dist.all_gather(out, new(), **options), out


def all_gather_into_tensor(new, **options):
    out = new(2 * SIZE)
    return dist.all_gather_into_tensor(out, new(), **options), [out]


def all_gather_coalesced(new, **options):
    out = [[new(1), new(3)] for _ in range(SIZE)]
    return dist.all_gather_coalesced(out, [new(1), new(3)], **options), [*itertools.chain(*out)]


def gather(new, **options):
    out = new.list() if dist.get_rank() == ROOT else None
    return dist.gather(new(), out, ROOT, **options), out or []


def scatter(new, **options):
    out = new()
    return dist.scatter(out, new.list() if dist.get_rank() == ROOT else None, ROOT, **options), [out]


def all_to_all(new, **options):
    out = new.list()
    return dist.all_to_all(out, new.list(), **options), out


def all_to_all_single(new, **options):
    out = new(2 * SIZE)
    return dist.all_to_all_single(out, new(2 * SIZE), **options), [out]


def all_to_all_uneven(new, **options):
    rank = dist.get_rank()
    sent, received = [(rank + 2 * peer) % 4 for peer in range(SIZE)], [(peer + 2 * rank) % 4 for peer in range(SIZE)]
    out = new(sum(received))
    return dist.all_to_all_single(out, new(sum(sent)), received, sent, **options), [out]


def ring(new, group, async_op):
    rank, out = dist.get_rank(), new()
    send = dist.P2POp(dist.isend, new(), (rank + 1) % SIZE, group, tag=5)
    for work in dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, out, (rank - 1) % SIZE, group, tag=5)]):
        work.wait()
    return None, [out]


REDUCTIONS = [all_reduce, all_reduce_coalesced, reduce, reduce_scatter, reduce_scatter_tensor]
MOVES = [broadcast, all_gather, all_gather_into_tensor, all_gather_coalesced, gather, scatter, ring]
MOVES += [all_to_all, all_to_all_single, all_to_all_uneven]


def result_of(call, new, **options):
    work, outputs = call(new, **options)
    if work is not None:
        work.wait()
    return outputs


def compare_with_gloo(rank):
    init(rank, SIZE)
    gloo = dist.new_group(backend="gloo")
    calls = [(call, {"op": op}) for call in REDUCTIONS for op in OPS] + [(call, {}) for call in MOVES]
    compared, differences = [], []
    for (call, options), dtype, columns in itertools.product(calls, DTYPES, [3, 20_001]):
        name = f"{call.__name__} {options} of {columns} x {dtype}"
        try:
            expected = result_of(call, Tensors(dtype, columns, False), group=gloo, async_op=False, **options)
        except (RuntimeError, ValueError):
            continue  # Gloo lacks it.
        compared.append(call)
        for is_strided, is_async in (False, False), (True, True):
            try:
                actual = result_of(call, Tensors(dtype, columns, is_strided), group=None, async_op=is_async, **options)
                # Gloo averages by multiplying with a rounded third.
                tolerance = {} if options.get("op") == dist.ReduceOp.AVG else {"rtol": 0, "atol": 0}
                torch.testing.assert_close(actual, expected, **tolerance)
            except (AssertionError, ValueError) as error:
                differences.append(f"{name}: {error}")
    assert not differences, "\n".join(differences)
    assert set(compared) >= set(REDUCTIONS + MOVES) - {all_to_all}
    print(f"{len(compared)} cases")


def test_collectives_and_messages():
    spawn(compare_with_gloo, SIZE)


def objects_and_sparse_tensors(group):
    rank = dist.get_rank()
    own = {"rank": rank, "text": "é" * 50_000 * rank}
    everyone, at_root, from_root, scattered, passed = [None] * SIZE, [None] * SIZE, [own, rank], [None], [None]
    dist.all_gather_object(everyone, own, group)
    dist.gather_object(own, at_root if rank == ROOT else None, ROOT, group)
    dist.broadcast_object_list(from_root, ROOT, group)
    dist.scatter_object_list(scattered, everyone[::-1], ROOT, group)
    source = None
    if rank == 2:
        dist.send_object_list([own], 0, group)
    elif rank == 0:
        source = dist.recv_object_list(passed, 2, group)
    sparse = torch.sparse_coo_tensor([[1, rank + 1, 1][: rank + rank // 2]], torch.ones(rank + rank // 2, 2), (5, 2))
    dist.all_reduce(sparse, group=group)
    return everyone, at_root, from_root, scattered, passed, source, sparse.to_dense().tolist()


def compare_objects_with_gloo(rank):
    init(rank, SIZE)
    assert objects_and_sparse_tensors(None) == objects_and_sparse_tensors(dist.new_group(backend="gloo"))


def test_objects_and_sparse_tensors():
    spawn(compare_objects_with_gloo, SIZE)
