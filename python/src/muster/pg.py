"""Importing this module registers the torch.distributed backend "muster". Its functions change a group's members."""

import math
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import jpype
import torch
import torch.distributed as dist

from muster import _rendezvous
from muster._backend import NAME, Backend
from muster._errors import translated
from muster._jvm import duration, java, list_of, refuse_fork
from muster._worker import Worker

__all__ = [
    "BackendOptions",
    "extend_group_size_to",
    "get_active_ranks",
    "get_num_synced_ranks",
    "get_peer_state",
    "join_group",
    "recover_ranks",
]


@dataclass(frozen=True)
class BackendOptions:
    """The `pg_options` of `init_process_group` and `new_group`."""

    active_ranks: torch.Tensor | None = None
    """Is kept at 1 for each filled slot, and 0 for each empty one. With it, a lost rank's blocks are zeros."""

    is_extension: bool = False
    """Makes this process a joiner. Its collectives run over it alone, until it has called `join_group`."""


@translated
def extend_group_size_to(backend: dist.ProcessGroup, size: int) -> None:
    """Adds slots, and returns at once. All members call it, and their next collective waits for the new ranks."""
    own = _muster(backend)
    own.group.extendTo(size)
    own.refresh(size)


@translated
def get_num_synced_ranks(backend: dist.ProcessGroup) -> int:
    """Returns with how many members this rank has completed a handshake, itself included."""
    return int(_muster(backend).group.syncedRanks())


@translated
def get_peer_state(backend: dist.ProcessGroup, ranks: Iterable[int]) -> list[bool]:
    """Returns for each rank whether it is a live member, or is connected and able to join."""
    return [bool(_muster(backend).group.peerState(rank)) for rank in ranks]


@translated
def get_active_ranks(backend: dist.ProcessGroup) -> list[int]:
    """Returns the members. Between the same two collectives, all get the same list."""
    return [int(rank) for rank in _muster(backend).group.view().active()]


def recover_ranks(backend: dist.ProcessGroup, ranks: Iterable[int]) -> None:
    """Admits the joiners for these slots, and waits for each to call `join_group`. All members call it."""
    own = _muster(backend)
    own.caller.call(own.group.recoverRanks, jpype.JArray(jpype.JInt)(list(ranks)))
    own.refresh()


def join_group(backend: dist.ProcessGroup) -> None:
    """Blocks until the members have admitted this process, which is a joiner or has been evicted."""
    own = _muster(backend)
    own.caller.call(own.group.join)
    own.refresh()


def _muster(backend: dist.ProcessGroup | None) -> Backend:
    refuse_fork()
    if not isinstance(backend, Backend):
        raise TypeError(
            f'This takes a group of the backend "muster", not {backend!r}. Call dist.init_process_group("muster"),'
            " and pass dist.group.WORLD."
        )
    return backend


@translated
def _create(request: Any, options: BackendOptions | None) -> Backend:
    options = options or BackendOptions()
    if not isinstance(options, BackendOptions):
        raise TypeError(f"pg_options is a {type(options).__name__}. Give a muster.pg.BackendOptions, or none.")
    world = dist.group.WORLD
    if request.global_ranks_in_group and isinstance(world, Backend):
        return _create_subgroup(world, request, options)

    is_default_group = not request.global_ranks_in_group
    variables = java.HashMap(
        _rendezvous.variables(request.store, request.group_rank, request.group_size, is_default_group)
    )
    builder = java.GroupOptions.fromEnvironment(variables).toBuilder()
    if _has_own_timeout(request) or not os.environ.get("MUSTER_TIMEOUT", "").strip():
        builder.timeout(duration(request.timeout.total_seconds()))
    if options.is_extension:
        builder.joining(True)
    settings, caller = builder.build(), Worker("muster-calls")
    try:
        group = caller.call(java.ProcessGroup.connect, settings)
    except BaseException:
        caller.stop()
        raise
    backend = Backend(group, caller, request.store, math.inf, options.active_ranks)
    backend.timeout = settings.timeout().toMillis() / 1000
    return backend


def _create_subgroup(world: Backend, request: Any, options: BackendOptions) -> Backend:
    limit = request.timeout.total_seconds() if _has_own_timeout(request) else math.inf
    if world.timeout < limit < math.inf:
        warnings.warn(
            f"The group's timeout is that of the default group, {world.timeout:g} s, and not {limit:g} s."
            " Give init_process_group the longer timeout.",
            stacklevel=2,
        )
    ranks = list_of(jpype.JInt(rank) for rank in request.global_ranks_in_group)
    group = world.caller.call(world.group.elasticSubgroup, ranks)
    limit = limit if limit < world.timeout else math.inf
    return Backend(group, Worker("muster-calls"), request.store, limit, options.active_ranks)


def _has_own_timeout(request: Any) -> bool:
    return bool(request.timeout != dist.constants.default_pg_timeout)


dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu", "cuda"])
_rendezvous.install()
