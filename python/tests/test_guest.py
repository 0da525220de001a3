"""The JVM leaves the process to Python."""

import gc
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jpype
import pytest
import torch
import torch.distributed as dist
from ranks import LIMIT_S, PROGRAMS, context, init, python, spawn
from test_backend import total
from test_membership import die

import muster
from muster import _installation, _work


@pytest.mark.parametrize("call", ["init_process_group", "recv", "future", "recover_ranks", "await_version"])
def test_ctrl_c_ends_a_wait_and_the_process(call, tmp_path):
    environment = {**os.environ, "MUSTER_RENDEZVOUS": tmp_path.as_uri()}
    command = [sys.executable, PROGRAMS / "waits_forever.py", call]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "waiting\n"
            child.send_signal(signal.SIGINT)
            errors = child.communicate(timeout=LIMIT_S)[1]
        finally:
            child.kill()
    assert child.returncode == -signal.SIGINT and errors.rstrip().endswith("KeyboardInterrupt"), errors


def waiting_in_a_thread(rank):
    init(rank, 1)
    _work._SLICE_MS = 1 << 30  # The wait never returns to Python, so only Java can release the GIL.
    received = torch.zeros(1)
    work = dist.irecv(received, 0)
    waiter = threading.Thread(target=work.wait)
    waiter.start()
    waiter.join(0.1)
    assert waiter.is_alive()
    dist.isend(torch.ones(1), 0)
    waiter.join()
    assert received == 1


def test_the_gil_is_released_while_waiting():
    spawn(waiting_in_a_thread, 1)


class Numbers(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        gc.collect()
        with pytest.raises(muster.MusterError, match='multiprocessing_context="spawn"'):
            dist.barrier()
        return index


def loading(rank, has_gone_on):
    init(rank, 2)
    loader = torch.utils.data.DataLoader(Numbers(), 4, num_workers=2, multiprocessing_context="fork")
    for _ in range(5):
        assert [total(batch.sum().item()) for batch in loader] == [12, 44]
    if rank == 0 and os.fork() == 0:  # This child outlives its rank, as a worker may.
        has_gone_on.wait(LIMIT_S)
        os._exit(0)
    dist.barrier()
    if rank == 0:
        die()
    assert total(1) == 1
    has_gone_on.set()


def test_data_loader_workers_fork_and_do_not_hide_a_death():
    spawn(loading, 2, context.Event(), killed=[0])


def heap(rank):
    init(rank, 2)
    data = torch.ones(50_000_000)
    for tensor in [data] * 2 + [data[:2]] * 30_000:
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
    assert jpype.JClass("java.lang.Runtime").getRuntime().totalMemory() < 64 << 20


def test_the_heap_stays_small():
    spawn(heap, 2)


def test_the_process_exits_and_leaves_nothing_behind_though_nothing_is_closed(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    variables = {"MUSTER_RENDEZVOUS": tmp_path.as_uri(), "MUSTER_JVM_OPTIONS": f"'-Djava.io.tmpdir={temporary}'"}
    output = python("-X", "faulthandler", PROGRAMS / "closes_nothing.py", status=3, **variables)
    assert "faulthandler stays disabled" in output and "Fatal" not in output
    assert list(tmp_path.rglob("*")) == [temporary]
    assert not list(Path("/dev/shm").glob(f"muster-{output.split()[-1]}-*"))


def test_java_is_found_in_the_environment_or_the_message_says_how_to_get_it(monkeypatch, tmp_path):
    def java(home, version):
        home.mkdir(parents=True)
        (home / "release").write_text(f'IMPLEMENTOR="Test"\nJAVA_VERSION="{version}"\n')
        return home

    monkeypatch.setattr(_installation, "_USUAL_HOMES", [])
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("JAVA_HOME", str(java(tmp_path / "old", "17.0.2")))
    with pytest.raises(muster.MusterError, match="conda install -c conda-forge openjdk=25"):
        _installation.java_home()
    assert java(tmp_path / "lib/jvm", "25.0.1-internal") == _installation.java_home()
