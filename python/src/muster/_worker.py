"""A thread for calls into Java that may take long."""

import atexit
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from muster._errors import translated
from muster._jvm import java, refuse_fork

T = TypeVar("T")

_threads: set[threading.Thread] = set()


class Worker:
    """Runs tasks in order. Unlike an executor's, its thread does not keep the process from exiting."""

    def __init__(self, name: str) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._lock = threading.Lock()
        self._is_stopped = False

    def submit(self, task: Callable[[], None]) -> None:
        """Has the thread run a task that raises nothing. Once stopped, it is run at once."""
        with self._lock:
            if not self._is_stopped:
                if self._thread.ident is None:
                    _threads.add(self._thread)
                    self._thread.start()
                self._tasks.put(task)
                return
        task()

    def call(self, method: Callable[..., T], *args: Any) -> T:
        """Calls a Java method there, and waits for it. Python cannot interrupt Java, but it can interrupt this wait."""
        refuse_fork()
        result: Future[T] = Future()

        def task() -> None:
            try:
                result.set_result(translated(lambda: method(*args))())
            except BaseException as error:  # noqa: BLE001 (the caller raises it)
                result.set_exception(error)

        self.submit(task)
        return result.result()

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            self._tasks.put(None)

    def _run(self) -> None:
        while task := self._tasks.get():
            task()
            del task  # It may hold tensors.
        java.Thread.detach()
        _threads.discard(self._thread)


@atexit.register  # This runs after the groups have been closed, which is registered later.
def _await_threads() -> None:
    """A thread that returns from Java while Python is being finalized would abort the process."""
    for thread in list(_threads):
        thread.join(0.5)
