"""An operation that is under way, as torch.distributed sees it."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import jpype
import torch
import torch.distributed as dist

from muster._errors import OperationTimeoutError, translate
from muster._jvm import java
from muster._tensors import Borrowed
from muster._worker import Worker

_SLICE_MS = 100
"""Python handles signals between waits of this length."""

_UNDER_WAY = -(2**63)

Check = Callable[[Any, int], object]
"""Takes a Java operation that has succeeded, and its epoch. It may raise the operation's error."""


class Operations:
    """What the operations of one group share."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        """The seconds after which a wait ends, if that is before the Java group would end the operation."""

        self.completer = Worker("muster-futures")
        self._unfinished: deque[Work] = deque()

    def keep(self, work: "Work") -> None:
        """Keeps the tensors of a work that the program may drop. Looking at two old ones for each new one suffices."""
        unfinished = self._unfinished
        unfinished.append(work)
        for _ in range(2):
            try:
                oldest = unfinished.popleft()
            except IndexError:
                return
            if oldest is work or not oldest.is_completed():
                unfinished.append(oldest)
            if oldest is work:
                return


class Work(dist.Work):
    """One or more of Java's operations. They are a collective's if there is a `check`, and else a message's."""

    def __init__(
        self,
        shared: Operations,
        parts: Sequence[Any],
        borrowed: Borrowed,
        outputs: list[torch.Tensor],
        check: Check | None,
    ) -> None:
        super().__init__()
        self._shared = shared
        self._parts = parts
        self._borrowed: Borrowed | None = borrowed  # None once the work has ended.
        self._outputs = outputs
        self._check = check
        self._ending = threading.Lock()
        self._error: Exception | None = None
        self._source = -1
        self._future: torch.futures.Future[Any] | None = None
        shared.keep(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        if self._borrowed is not None:
            self._await(timeout.total_seconds() if timeout else self._shared.limit)
        if self._error is not None:
            raise self._error
        return True

    def _await(self, limit: float) -> None:
        deadline = limit if limit == math.inf else time.monotonic() + limit
        error, results = None, []
        for part in self._parts:
            try:
                while (result := java.Waits.upTo(part, _slice_ms(deadline))) == _UNDER_WAY:
                    if time.monotonic() >= deadline:
                        raise OperationTimeoutError(f"The wait timed out after {limit:g} s. It goes on: {part}.")
                results.append(result)
            except jpype.JException as thrown:
                error = error or translate(thrown)
        with self._ending:
            if self._borrowed is not None:
                self._error = error or self._finish(self._borrowed, results)
                self._borrowed = None

    def _finish(self, borrowed: Borrowed, results: list[int]) -> Exception | None:
        try:
            borrowed.copy_back()
            for part, result in zip(self._parts, results, strict=True):
                if self._check is None:
                    self._source = int(result)
                else:
                    self._check(part, result)
        except Exception as error:  # noqa: BLE001 (wait raises it)
            return error
        return None

    def is_completed(self) -> bool:
        if self._borrowed is not None and all(part.isDone() for part in self._parts):
            self._await(math.inf)
        return self._borrowed is None

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return self._error if self.is_completed() else None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def _source_rank(self) -> int:
        self.wait()
        return self._source

    source_rank = _source_rank

    def get_future(self) -> "torch.futures.Future[Any]":
        if self._future is None:
            ended: torch.futures.Future[None] = torch.futures.Future()
            # Only an error that a callback raises reaches C++ code, such as DistributedDataParallel's.
            self._future = ended.then(lambda _: self.result())
            # A group's collectives end in order, so one thread serves them. A message may end at any time.
            completer = self._shared.completer if self._check else Worker("muster-future")
            if self.is_completed() or completer.is_current():  # A callback may wait for this future.
                ended.set_result(None)
            else:
                completer.submit(lambda: ended.set_result(None))
            if not self._check:
                completer.stop()
        return self._future


def _slice_ms(deadline: float) -> int:
    if deadline == math.inf:
        return _SLICE_MS
    return max(1, min(_SLICE_MS, math.ceil((deadline - time.monotonic()) * 1000)))
