"""Works, futures, timeouts, errors, and the ways in which ranks meet."""

import gc
import os
import weakref
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import context, free_port, init, spawn

import muster
from muster import pg


def total(value, group=None):
    tensor = torch.tensor([value])
    dist.all_reduce(tensor, group=group)
    return tensor.item()


def futures(rank):
    init(rank, 2)
    signals = dist.new_group()
    data = torch.full((4, 3), rank + 1.0).t()
    if rank == 1:
        dist.barrier(signals)
    work = dist.all_reduce(data, async_op=True)
    doubled = work.get_future().then(lambda done: done.value()[0] * 2)
    if rank == 0:
        assert not work.is_completed() and not doubled.done()
        dist.barrier(signals)
    assert doubled.wait().eq(6).all() and data.eq(3).all() and work.is_completed() and work.is_success()

    # A receive that goes on waiting holds up no other future.
    late, early = torch.zeros(1), torch.zeros(1)
    futures = [dist.irecv(tensor, 1 - rank, tag=tag).get_future() for tag, tensor in enumerate([late, early])]
    dist.send(torch.ones(1), 1 - rank, tag=1)
    assert futures[1].wait()[0].item() == 1 and not futures[0].done()
    dist.all_reduce(data, async_op=True).get_future().wait()
    dist.send(torch.full((1,), 2.0), 1 - rank, tag=0)
    assert futures[0].wait()[0].item() == 2

    failing = dist.all_reduce(torch.zeros(rank + 1), async_op=True)
    with pytest.raises(RuntimeError, match="The ranks disagree"):
        failing.get_future().wait()
    assert isinstance(failing.exception(), muster.CollectiveMismatchError)


def test_futures():
    spawn(futures, 2)


def dropped_works(rank):
    init(rank, 2)
    if rank == 0:
        data = torch.arange(5_000_000)
        alive = weakref.ref(data)
        dist.isend(data, 1)
        del data
        gc.collect()
        assert alive() is not None
    dist.barrier()
    if rank == 1:
        received = torch.empty(5_000_000, dtype=torch.int64)
        assert dist.recv(received) == 0 and received.equal(torch.arange(5_000_000))
    for _ in range(4):
        dist.barrier()
    assert rank == 1 or alive() is None


def test_a_dropped_work_keeps_its_tensor_until_it_has_ended_and_no_longer():
    spawn(dropped_works, 2)


def timeouts(rank, has_timed_out):
    init(rank, 2, seconds=8)
    hasty = dist.new_group(timeout=timedelta(seconds=0.2))
    with pytest.warns(UserWarning, match="Give init_process_group the longer timeout"):
        dist.new_group(timeout=timedelta(hours=2))
    if rank == 0:
        work = dist.irecv(torch.zeros(1), 1)
        with pytest.raises(muster.OperationTimeoutError, match="after 0.05 s"):
            work.wait(timedelta(milliseconds=50))
        with pytest.raises(muster.OperationTimeoutError, match="after 0.2 s"):
            dist.barrier(hasty)
        with pytest.raises(muster.OperationTimeoutError, match="after 8s") as caught:
            work.wait()
        assert caught.value.ranks == [1]
        has_timed_out.set()
    assert has_timed_out.wait(60)
    assert total(1) == 2


def test_timeouts():
    spawn(timeouts, 2, context.Event())


def tensors_of_every_sort(rank):
    init(rank, 2)
    parameter = torch.nn.Parameter(torch.full((2, 3), rank + 1.0).t())
    with torch.inference_mode():
        inferred = torch.full((2, 3), rank + 1.0).t()
    conjugate = torch.full((2,), 1 + 1j).conj()
    scalar, empty, eight_bits = torch.tensor(1.5), torch.zeros(0, 3), torch.ones(3).to(torch.float8_e4m3fn)
    for tensor in parameter, inferred, scalar, empty, eight_bits:
        dist.all_reduce(tensor)
    dist.group.WORLD.allreduce([conjugate]).wait()
    assert parameter.eq(3).all() and inferred.eq(3).all() and scalar == 3 and eight_bits.float().eq(2).all()
    assert conjugate.eq(2 - 2j).all()

    whole = torch.full((4,), rank + 1)
    dist.all_gather_into_tensor(whole, whole[2 * rank : 2 * rank + 2])
    dist.reduce_scatter_tensor(whole[2 * rank : 2 * rank + 2], whole)
    assert whole.tolist() == [[2, 2, 2, 2], [1, 1, 4, 4]][rank]

    uneven = [torch.zeros(1), torch.zeros(2)]
    dist.all_gather(uneven, torch.ones(rank + 1))
    assert torch.cat(uneven).tolist() == [1, 1, 1]
    swapped = [torch.zeros(rank + 1), torch.zeros(rank + 1)]
    dist.all_to_all(swapped, [torch.full((peer + 1,), rank + 1.0) for peer in range(2)])
    assert [each.tolist() for each in swapped] == [[1] * (rank + 1), [2] * (rank + 1)]

    with pytest.raises(TypeError, match="has no memory of its own"):
        dist.all_reduce(torch.zeros(3, device="meta"))
    with pytest.raises(TypeError, match="no dtype torch.float8_e5m2fnuz"):
        dist.all_reduce(torch.zeros(3, dtype=torch.float8_e5m2fnuz))
    with pytest.raises(ValueError, match="3 rows cannot be split evenly"):
        dist.all_to_all_single(torch.zeros(3), torch.zeros(3))
    with pytest.raises(ValueError, match="BAND"):
        dist.all_reduce(torch.zeros(3), dist.ReduceOp.BAND)
    with pytest.raises(muster.CollectiveMismatchError, match="rank 1 called allReduce"):
        dist.all_reduce(torch.zeros(rank + 1))
    assert total(1) == 2


def test_tensors_of_every_sort():
    spawn(tensors_of_every_sort, 2)


def subgroups(rank):
    init(rank, 3)
    pair = dist.new_group([0, 2])
    if rank != 1:
        data = torch.tensor([rank])
        dist.broadcast(data, 2, pair)
        assert (data.item(), pair.rank(), pair.size(), total(rank + 1, pair)) == (2, rank // 2, 2, 4)
        dist.destroy_process_group(pair)
    assert total(1) == 3


def test_subgroups():
    spawn(subgroups, 3)


def every_way_to_meet(rank, folder, ports):
    for method in None, None, f"file://{folder}/store", f"tcp://127.0.0.1:{ports[0]}":
        init(rank, 2, init_method=method)
        assert total(rank + 1) == 3
        dist.destroy_process_group()
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{ports[1]}", rank=rank, world_size=2)
    first, second = dist.new_group(backend="muster"), dist.new_group(backend="muster")
    assert (total(1, first), total(2, second)) == (2, 4)
    with pytest.raises(TypeError, match='takes a group of the backend "muster"'):
        pg.get_active_ranks(dist.group.WORLD)


def test_every_way_to_meet(tmp_path):
    spawn(every_way_to_meet, 2, tmp_path, [free_port(), free_port()])


def without_a_store(rank):
    init(rank, 2)
    with pytest.raises(muster.RendezvousError, match="start the job with torchrun"):
        dist.new_group(backend="gloo")
    assert total(1) == 2


def test_another_backend_is_told_why_there_is_no_store(tmp_path):
    spawn(without_a_store, 2, MUSTER_RENDEZVOUS=tmp_path.as_uri())


def encrypting(rank):
    with pytest.raises(muster.RendezvousError, match="MUSTER_ENCRYPT needs a secret"):
        init(0, 1, store=dist.HashStore())
    os.environ["MUSTER_SECRET"] = "a test"
    init(rank, 2)
    assert total(1) == 2


def test_encryption_takes_no_secret_from_the_store():
    spawn(encrypting, 2, MUSTER_ENCRYPT="1", MUSTER_TRANSPORT="tcp")
