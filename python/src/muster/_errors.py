"""Muster's exceptions as Python ones."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

import jpype

P = ParamSpec("P")
T = TypeVar("T")


class MusterError(RuntimeError):
    """An operation failed for a reason other than a bad argument. `ranks` has the ranks that it is about, if any."""

    __module__ = "muster"

    def __init__(self, message: str, ranks: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.ranks = [int(rank) for rank in ranks]

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "muster"  # Tracebacks then show the name that a program imports.


class RankFailedError(MusterError):
    """An operation needed `ranks`, which have died or left."""


class OperationTimeoutError(MusterError):
    """An operation, or a wait for one, passed its deadline while it waited for `ranks`."""


class CollectiveMismatchError(MusterError):
    """The ranks did not all make the same call."""


class EvictedError(MusterError):
    """This rank is alive, but no longer a member."""


class RevokedError(MusterError):
    """The group has been revoked."""


class RendezvousError(MusterError):
    """The ranks could not find each other, or could not form a group."""


class DivergenceError(MusterError):
    """The state of `ranks` differs from that of the lowest rank."""


class StoreFullError(MusterError):
    """The store has no room for a value."""


# By the name of a Java class: the Python class, and the Java method that returns the ranks.
_COUNTERPARTS: dict[str, tuple[type[Exception], str | None]] = {
    "io.muster.core.RankFailedException": (RankFailedError, "ranks"),
    "io.muster.core.OperationTimeoutException": (OperationTimeoutError, "missing"),
    "io.muster.core.DivergenceException": (DivergenceError, "ranks"),
    "io.muster.core.CollectiveMismatchException": (CollectiveMismatchError, None),
    "io.muster.core.EvictedException": (EvictedError, None),
    "io.muster.core.RevokedException": (RevokedError, None),
    "io.muster.core.RendezvousException": (RendezvousError, None),
    "io.muster.store.StoreFullException": (StoreFullError, None),
    "io.muster.core.MusterException": (MusterError, None),
    "java.lang.IllegalStateException": (MusterError, None),
    "java.lang.IllegalArgumentException": (ValueError, None),
    "java.lang.OutOfMemoryError": (MemoryError, None),
}


def translate(thrown: Any) -> Exception:
    """Returns the counterpart of a Java exception. One that has none is a bug, so its stack trace is kept."""
    for name, (counterpart, ranks) in _COUNTERPARTS.items():
        if isinstance(thrown, jpype.JClass(name)):
            message = str(thrown.getMessage())
            return counterpart(message, getattr(thrown, ranks)()) if ranks else counterpart(message)
    return MusterError(str(thrown.stacktrace()))


def translated(function: Callable[P, T]) -> Callable[P, T]:
    """Makes a function that calls Java raise Python's exceptions."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except jpype.JException as thrown:
            raise translate(thrown) from None

    return call
