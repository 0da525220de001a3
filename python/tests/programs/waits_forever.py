"""Prints "waiting" once the main thread is in the call that the argument names, which never ends."""

import signal
import sys
import threading
import time

import torch
import torch.distributed as dist

from muster import pg
from muster.store import TensorStore


def announce(function):
    while True:
        frame = sys._current_frames()[threading.main_thread().ident]
        while frame and frame.f_code.co_name != function:
            frame = frame.f_back
        if frame:
            print("waiting", flush=True)
            return
        time.sleep(0.01)


def wait_in(function, call):
    threading.Thread(target=announce, args=(function,), daemon=True).start()
    call()


signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts with it ignored.
if sys.argv[1] == "init_process_group":
    wait_in("result", lambda: dist.init_process_group("muster", rank=0, world_size=2))
elif sys.argv[1] == "await_version":
    store = TensorStore.embedded(1 << 20)
    wait_in("await_version", lambda: store.await_version("never"))
dist.init_process_group("muster", rank=0, world_size=1)
if sys.argv[1] == "recover_ranks":
    wait_in("recover_ranks", lambda: pg.recover_ranks(dist.group.WORLD, [1]))
work = dist.irecv(torch.zeros(1), 0)
if sys.argv[1] == "future":
    work.get_future()
wait_in("wait", work.wait)
