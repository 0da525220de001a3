"""Runs PyTorch's own tests of a backend on 3 ranks, and counts how they end: BACKEND [PATTERN]. It takes minutes."""

import collections
import multiprocessing
import os
import re
import sys
import tempfile
import types
import unittest

os.environ.setdefault("BACKEND", sys.argv[1] if sys.argv[1:] else "muster")
os.environ.update(WORLD_SIZE="3", GLOO_SOCKET_IFNAME="lo", MUSTER_BIND_ADDRESS="127.0.0.1", OMP_NUM_THREADS="1")
# PyTorch's harness imports this package, which these tests do not use.
sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase, ACCEPT=False)

import torch
from torch.testing._internal import common_distributed

import muster.pg  # noqa: F401

for feature in "ddp", "subgroup":
    common_distributed.DistTestCases.backend_feature[feature].add("muster")

from torch.testing._internal.distributed import distributed_test


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    pass


def run_rank(rank, name, folder):
    os.environ["TEMP_DIR"] = folder
    os.dup2(os.open(f"{folder}/{rank}.log", os.O_WRONLY | os.O_CREAT), 2)
    pipe, _other_end = multiprocessing.Pipe()
    # The harness's handler of SIGSEGV would take the place of the JVM's.
    torch._C._set_print_stack_traces_on_fatal_signal = lambda _: None
    Suite._run(rank, name, f"{folder}/store", pipe)


def run(name):
    """Returns how a test has ended, and why."""
    if reason := getattr(getattr(Suite, name), "__unittest_skip_why__", None):
        return "skipped", reason
    with tempfile.TemporaryDirectory() as folder:
        for each in "barrier", "test_dir":
            os.mkdir(f"{folder}/{each}")
        ranks = [multiprocessing.get_context("fork").Process(target=run_rank, args=(r, name, folder)) for r in range(3)]
        for each in ranks:
            each.start()
        for each in ranks:
            each.join(60)
            each.kill()
        statuses = {each.exitcode for each in ranks}
        skips = {skip.exit_code: skip.message for skip in common_distributed.TEST_SKIPS.values()}
        if statuses == {0}:
            return "passed", ""
        if statuses <= skips.keys():
            return "skipped", skips[statuses.pop()]
        logs = "".join(open(f"{folder}/{rank}.log").read() for rank in range(3))  # noqa: SIM115
        return "failed", f"{name}: {re.findall(r'(?:Error|Exception): .*', logs)[:2] or statuses}"


if __name__ == "__main__":
    names = [name for name in dir(Suite) if name.startswith("test_") and re.search("|".join(sys.argv[2:]), name)]
    results = collections.Counter(map(run, names))
    for (ending, reason), count in sorted(results.items()):
        print(count, ending, reason)
