"""The training loop that survives the loss of a rank."""

import re
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from ranks import context, init, spawn
from ranks import muster as launch
from test_membership import die
from torch import nn

import muster
from muster.elastic import ElasticState


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(2, 4, 2), nn.BatchNorm2d(4)).to(memory_format=torch.channels_last)
        self.rare, self.never = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1))
        self.phase = nn.Parameter(torch.randn(2, dtype=torch.complex64))

    def forward(self, step):
        loss = self.layers(torch.randn(3, 2, 4, 4)).sin().mean() + self.phase.abs().sum()
        return loss + self.rare.sum() * 6 if dist.get_rank() == 1 and step % 2 else loss


def parts():
    model = Model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, betas=(0.8, 0.9))
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 9, 9])
    return {"model": model, "optimizer": optimizer, "schedule": schedule}


def take_step(state, step, model, optimizer, schedule):
    optimizer.zero_grad()
    model(step).backward()
    state.average_gradients()
    optimizer.step()
    schedule.step()


def assert_identical(objects):
    everyone = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, {name: each.state_dict() for name, each in objects.items()})
    torch.set_printoptions(precision=20)
    assert len(set(map(repr, everyone))) == 1


def replacing(index, has_died):
    torch.manual_seed(index)
    if index == 3:
        assert has_died.wait(60)
    init(index % 3, 3, pg_options=muster.pg.BackendOptions(is_extension=index == 3))
    objects = parts()
    state, taken = ElasticState(**objects), []
    for goal in 3, 6, 12:
        for step in state.steps(goal):
            if step == 5 and index == 0:
                die()
            take_step(state, step, **objects)
            taken.append(step)
            assert objects["model"].never.grad is None
            if step % 2:  # The mean is over those that have contributed.
                assert objects["model"].rare.grad == (3 if step == 5 else 2)
        objects["schedule"].step()  # A replacement repeats this for the loops that it has missed.
        if goal == 6 and not state.is_catching_up:
            has_died.set()
            muster.pg.recover_ranks(dist.group.WORLD, [0])
    assert taken == list(range(6 if index == 3 else 0, 12)) and state.ranks == [0, 1, 2] and state.step == 12
    assert_identical(objects)


def test_a_replacement_for_rank_0_gets_the_model_the_optimizer_and_the_schedule(tmp_path):
    spawn(replacing, 4, context.Event(), killed=[0], MUSTER_RENDEZVOUS=tmp_path.as_uri())


def evicted(rank):
    torch.manual_seed(rank)
    init(rank, 2)
    objects, world = parts(), dist.group.WORLD
    state = ElasticState(**objects)
    for step in state.steps(3):
        if step == 2 and rank == 0:
            dist.recv(torch.zeros(1), 1)
            world.group.evict(1, "a test")
        elif step == 2:
            dist.send(torch.zeros(1), 0)
        take_step(state, step, **objects)
    if state.ranks == [0]:
        muster.pg.recover_ranks(world, [1])
    for step in state.steps(6):
        take_step(state, step, **objects)
    assert_identical(objects)


def test_an_evicted_rank_joins_again():
    spawn(evicted, 2)


def mistakes(rank):
    init(rank, 2)
    objects = parts()
    with pytest.raises(muster.DivergenceError, match="rank 1") as caught:
        for step in ElasticState(**objects).steps(5):
            objects["model"](step).backward()
            objects["optimizer"].step()  # The gradients have not been averaged.
    assert caught.value.ranks == [1]
    with pytest.raises(muster.MusterError, match=r'"model/bias" is FLOAT32\[2\]'):
        next(ElasticState(model=nn.Linear(1, rank + 1)).steps(1))
    with pytest.raises(TypeError, match="Give the plain model"):
        ElasticState(model=nn.parallel.DistributedDataParallel(nn.Linear(1, 1)))
    objects["schedule"].note = object()
    with pytest.raises(TypeError, match='"schedule/note" is a object'):
        ElasticState(**objects)


def test_mistakes_are_named():
    spawn(mistakes, 2)


@pytest.mark.skipif(not Path("/usr/share/datasets/fashion-mnist").is_dir(), reason="needs dataset-fashion-mnist")
def test_the_example_loses_rank_0_and_ends_with_identical_weights():
    example = Path(__file__).parents[1] / "examples/fashion_mnist.py"
    output = launch("run", "-n", 2, "--max-restarts", 1, example, "--kill-at", 20)
    results = re.findall(r"ranks \[0, 1\], accuracy (\S+), weights (\w+)", output)
    assert len(results) == 2 and len(set(results)) == 1 and float(results[0][0]) > 0.87, output
    assert "goes on with rank 1" in output
