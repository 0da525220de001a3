"""A data-parallel training loop that goes on when a rank dies, and gives its state to the replacement."""

import logging
from collections.abc import Iterator
from typing import Any

import jpype
import torch
import torch.distributed as dist

from muster import pg
from muster._errors import EvictedError, RankFailedError, translated
from muster._jvm import java
from muster._state_dicts import StateDicts

__all__ = ["ElasticState"]

_log = logging.getLogger("muster")

_BUCKET_BYTES = 256 << 20


class ElasticState:
    """Keeps a model, its optimizer and whatever else has a `state_dict` identical on the ranks of the default group.

    state = ElasticState(model=model, optimizer=optimizer)
    for step in state.steps(1000):
        optimizer.zero_grad()
        loss_of(step).backward()
        state.average_gradients()
        optimizer.step()
    """

    @translated
    def __init__(self, *, check_every: int = 100, first_step: int = 0, **objects: Any) -> None:
        """Takes the objects under names of your choice.

        `check_every` is how many steps may pass until the ranks compare their states, or 0 for never. `first_step` is
        how many steps the objects have behind them, if they come from a checkpoint.
        """
        self._backend = pg._muster(dist.group.WORLD)
        for name, each in objects.items():
            if isinstance(each, torch.nn.parallel.DistributedDataParallel):
                raise TypeError(
                    f"{name} is a DistributedDataParallel, which ElasticState replaces. Give the plain model."
                )
            if not (hasattr(each, "state_dict") and hasattr(each, "load_state_dict")):
                raise TypeError(f"{name} is a {type(each).__name__}, which lacks state_dict or load_state_dict.")
        self._modules = torch.nn.ModuleList(
            each for _, each in sorted(objects.items()) if isinstance(each, torch.nn.Module)
        )
        dicts = StateDicts(dict(sorted(objects.items())))
        dicts.tensors()  # What cannot be handed over is refused now, and not when a rank has died.
        proxy = jpype.JProxy(java.ReplicatedState.StateDicts, inst=dicts)
        self._state = java.ReplicatedState(self._backend.group, proxy, check_every)
        self._state.setStep(first_step)
        self.ranks: list[int] = []
        """The members when the step began. Divide the step's data among them."""

    @property
    def step(self) -> int:
        """How many steps the job has completed, with those from before this rank joined."""
        return int(self._state.step())

    @property
    def is_catching_up(self) -> bool:
        """Whether this rank is a joiner that has yet to reach the loop that the others are in."""
        return bool(self._state.isCatchingUp())

    def steps(self, total: int) -> Iterator[int]:
        """Yields the numbers of the steps, from 0, until the job has completed `total` in all.

        Before each step it admits joiners and gives them the state, or joins if this process is not a member.
        """
        while True:
            goes_on = self._backend.caller.call(self._state.sync, total)
            self._backend.refresh()
            self.ranks = pg.get_active_ranks(self._backend)
            if not goes_on:
                return
            step = self.step
            yield step
            self._broadcast_buffers()
            self._state.setStep(step + 1)

    @torch.no_grad()
    def average_gradients(self) -> None:
        """Replaces each gradient with its mean over the ranks that contribute. One that no rank has stays None."""
        parameters = [each for each in self._modules.parameters() if each.requires_grad]
        if not parameters:
            raise ValueError("There are no parameters to train. Give ElasticState the model, as in model=model.")
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        present = torch.tensor([each.grad is not None for each in parameters], dtype=torch.float32)
        present = present.to(parameters[0].device)
        try:
            self._backend.allreduce_coalesced([*gradients, present], dist.ReduceOp.AVG).wait()
        except EvictedError as eviction:
            _log.warning("This rank joins again after its step, and is given the others' state. %s", eviction)
            return
        for parameter, gradient, share in zip(parameters, gradients, present.tolist(), strict=True):
            parameter.grad = gradient if share else None

    @torch.no_grad()
    def _broadcast_buffers(self) -> None:
        """Gives all ranks the lowest one's running statistics, as DistributedDataParallel does."""
        buffers = [
            buffer
            for module in self._modules.modules()
            for name, buffer in module.named_buffers(recurse=False)
            if name not in module._non_persistent_buffers_set
        ]
        if not buffers:
            return
        while self._backend.group.isMember():
            try:
                root = pg.get_active_ranks(self._backend)[0]
                dist._broadcast_coalesced(self._backend, buffers, _BUCKET_BYTES, root)
                return
            except (RankFailedError, EvictedError):
                continue
