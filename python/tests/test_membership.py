"""Losing ranks, and adding them through `muster.pg`."""

import os
import signal

import pytest
import torch
import torch.distributed as dist
from ranks import context, init, spawn
from test_backend import total

import muster
from muster import pg


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def losing_the_store(rank, has_options):
    active = torch.zeros(3, dtype=torch.int32)
    init(rank, 3, pg_options=pg.BackendOptions(active) if has_options else None)
    dist.barrier()
    if rank == 0:
        die()
    assert total(rank) == 3 and pg.get_active_ranks(dist.group.WORLD) == [1, 2]
    for call in lambda: dist.recv(torch.zeros(1), 0), lambda: dist.broadcast(torch.zeros(1), 0):
        with pytest.raises(muster.RankFailedError) as caught:
            call()
        assert caught.value.ranks == [0]
    gathered = torch.ones(3)
    if has_options:
        dist.all_gather_into_tensor(gathered, torch.full((1,), 5.0))
        assert gathered.tolist() == [0, 5, 5] and active.tolist() == [0, 1, 1]
    else:
        with pytest.raises(muster.RankFailedError, match="BackendOptions") as caught:
            dist.all_gather_into_tensor(gathered, torch.ones(1))
        assert caught.value.ranks == [0]
    assert total(rank, dist.new_group([1, 2])) == 3


@pytest.mark.parametrize("has_options", [False, True])
def test_the_survivors_go_on_without_the_rank_that_had_the_store(has_options):
    spawn(losing_the_store, 3, has_options, killed=[0])


def finishing_early(rank):
    init(rank, 2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    for _ in range(2):
        model(torch.ones(1)).backward()
    if rank == 1:
        with pytest.raises(RuntimeError, match=r"no data from the ranks \[0\]"):
            model(torch.ones(1)).backward()


def test_distributed_data_parallel_gets_no_gradient_that_lacks_a_rank():
    spawn(finishing_early, 2)


def extending(rank, founded):
    if rank < 2:
        init(rank, 2)
        assert total(rank + 1) == 3
        founded.set()
        pg.extend_group_size_to(dist.group.WORLD._get_backend(torch.device("cpu")), 3)
    else:
        assert founded.wait(60)
        init(rank, 3)
    everyone = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, rank)
    assert everyone == dist.get_process_group_ranks(dist.group.WORLD) == [0, 1, 2]
    assert total(rank + 1, dist.new_group()) == 6


def test_a_group_grows():
    spawn(extending, 3, context.Event())


def recovering(index, has_lost, has_connected):
    rank = min(index, 2)
    if index == 3:
        assert has_lost.wait(60)
    init(rank, 3, pg_options=pg.BackendOptions(torch.ones(3, dtype=torch.int32), index == 3))
    world, pair = dist.group.WORLD, dist.new_group([1, 2])
    if index == 3:
        assert total(7) == 7
        has_connected.set()
        pg.join_group(world)
    else:
        assert total(1) == 3
        if index == 2:
            die()
        assert total(1) == 2
        assert pg.get_peer_state(world, [1, 2]) == [True, False] or has_lost.is_set()
        has_lost.set()
        assert has_connected.wait(60) and total(1) == 2
        pg.recover_ranks(world, [2])
    assert total(1) == 3 and pg.get_active_ranks(world) == [0, 1, 2] and 1 <= pg.get_num_synced_ranks(world) <= 3
    assert rank == 0 or total(rank, pair) == 3


def test_a_replacement_joins_when_the_members_choose_and_is_back_in_its_subgroup():
    spawn(recovering, 4, context.Event(), context.Event(), killed=[2])
