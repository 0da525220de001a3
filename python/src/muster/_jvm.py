"""The JVM in this process. It leaves signals, forks and the exit to Python."""

import atexit
import contextlib
import faulthandler
import gc
import os
import shlex
import stat
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import jpype
import jpype.config

from muster import _installation
from muster._errors import MusterError

_OPTIONS = [
    *_installation.JAVA_OPTIONS,
    "-Xrs",  # The JVM handles neither SIGINT nor SIGTERM.
    "-Xms16m",  # Tensors are not on its heap.
    "-Xmn8m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",  # Its file would be left behind, since the JVM is never shut down.
]

_CLASSES = {
    "ArrayList": "java.util",
    "HashMap": "java.util",
    "LinkedHashMap": "java.util",
    "Duration": "java.time",
    "Thread": "java.lang",
    "GroupOptions": "io.muster",
    "ProcessGroup": "io.muster",
    "DType": "io.muster.core",
    "ReduceOp": "io.muster.core",
    "CudaTensors": "io.muster.gpu",
    "ReplicatedState": "io.muster.python",
    "Views": "io.muster.python",
    "Waits": "io.muster.python",
    "TensorSpec": "io.muster.state.internal",
    "StoreOptions": "io.muster.store",
    "TensorStore": "io.muster.store",
}

_starting = threading.Lock()
_is_started = False

is_forked = False
"""Whether this process was forked from one with a JVM. It has none of the JVM's threads, so a call could hang."""

closers: set[Callable[[], None]] = set()
"""What closes the groups and stores that are open. They are called at exit."""


class _Classes:
    """Java's classes by their simple names. The first use starts the JVM."""

    def __getattr__(self, name: str) -> Any:
        if name not in _CLASSES:
            raise AttributeError(name)
        _start()
        found = jpype.JClass(f"{_CLASSES[name]}.{name}")
        setattr(self, name, found)
        return found


java: Any = _Classes()


def refuse_fork() -> None:
    if is_forked:
        raise MusterError(
            "This process was forked from one that had used Muster, so it cannot use it. Start it with the method"
            ' "spawn", as in DataLoader(..., multiprocessing_context="spawn"), or fork before the first use.'
        )


def list_of(items: Iterable[Any]) -> Any:
    result = java.ArrayList()
    for item in items:
        result.add(item)
    return result


def duration(seconds: float) -> Any:
    return java.Duration.ofMillis(round(seconds * 1000))


def _start() -> None:
    global _is_started
    refuse_fork()
    with _starting:
        if _is_started:
            return
        if jpype.isJVMStarted():
            raise MusterError("The program has started a JVM through JPype. Let Muster start it, by using it first.")
        library = (
            _installation.java_home() / "lib/server" / ("libjvm.dylib" if sys.platform == "darwin" else "libjvm.so")
        )
        options = _options()
        _keep_faulthandler_off()
        callbacks, own_sockets = list(gc.callbacks), _inheritable_sockets()
        jpype.startJVM(*options, jvmpath=str(library), classpath=_installation.jars(), interrupt=False)
        # JPype's callback calls Java in each of Python's collections, even in a forked DataLoader worker.
        gc.callbacks[:] = callbacks
        jpype.config.onexit = False  # Shutting the JVM down takes long, and nothing needs it.
        atexit.register(_close_all)
        os.register_at_fork(after_in_child=lambda: _on_fork(own_sockets))
        _is_started = True


def _options() -> list[str]:
    text = os.environ.get("MUSTER_JVM_OPTIONS", "")
    try:
        given = shlex.split(text)
    except ValueError as error:
        raise ValueError(f"Cannot use MUSTER_JVM_OPTIONS={text}. {error}: quote it as for a shell.") from None
    # The optimizing compiler takes a core for seconds, to save less than Python spends on each call. But only its code
    # uses the processor's instructions for AES.
    if not (is_encrypted() or _has("MUSTER_TRANSPORT", "udp")):
        given.insert(0, "-XX:TieredStopAtLevel=1")
    # The JVM refuses to start with two collectors.
    has_collector = "GC" in " ".join([*given, os.environ.get("JAVA_TOOL_OPTIONS", "")])
    return [option for option in _OPTIONS if not (has_collector and option.endswith("GC"))] + given


def is_encrypted() -> bool:
    return _has("MUSTER_ENCRYPT", "1", "true", "yes")


def _has(variable: str, *values: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in values


def _keep_faulthandler_off() -> None:
    """The JVM raises and handles SIGSEGV in its normal work. Enabling or disabling faulthandler takes that away."""

    def refuse(*args: Any, **kwargs: Any) -> None:
        warnings.warn("faulthandler stays disabled, because it would crash Muster's JVM.", stacklevel=2)

    faulthandler.disable()
    faulthandler.enable = refuse


def _inheritable_sockets() -> set[int]:
    """Returns descriptors. Java's sockets are among them, and Python's are not."""
    found = set()
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):  # The listing's own descriptor has been closed.
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode) and os.get_inheritable(descriptor):
                found.add(descriptor)
    return found


def _on_fork(own_sockets: set[int]) -> None:
    """Lets go of the JVM's sockets, which would make a rank that has died seem only silent while its child lives."""
    global is_forked
    with open(os.devnull, "rb") as nothing:
        for descriptor in _inheritable_sockets() - own_sockets:
            os.dup2(nothing.fileno(), descriptor)  # If it were closed, its number could be used again.
    is_forked = True
    closers.clear()
    vars(java).clear()
    gc.freeze()  # Collecting one of Java's objects would call the JVM.


def _close_all() -> None:
    for close in list(closers):
        close()
