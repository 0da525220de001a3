"""A whole job in fresh processes, with no warm-up: the time inside the library up to steps 1, 10, 100 and 1,000.

A step writes new values to all its tensors, makes its calls, and checks every element of every result. Only the calls
are timed. Barriers keep the ranks' writing and checking out of that time, and a figure is the slowest rank's.
Start-up is the time from the launch until the first barrier has returned.

A mix is the list of calls that each step of one job makes. The drivers, WholeJob.java and mpi_job.c, take the number of
steps and then each call of the mix as OP:DTYPE:COUNT:GROWTH. If GROWTH is 0, the call uses the same off-heap tensor in
every step. Otherwise each step makes a new array of COUNT + GROWTH * k elements. Over the job, k takes every value from
0 up to the number of steps once, in a scattered order, so no size recurs.
"""

import os
import socket
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence

import libraries

STEPS = 1000
REPORTED_STEPS = ["1", "10", "100", "1000"]
START_UP = "start-up"
DRIVER = "io.muster.tests.soak.WholeJob"
LIMIT_SECONDS = 600


def call(dtype: str, count: int, growth: int = 0, op: str = "all_reduce") -> str:
    return f"{op}:{dtype}:{count}:{growth}"


MIXES = {
    # 14.7 MB a step.
    "gradients": [
        *(call("float32", count) for count in (1, 300, 10_000, 100_000, 750_000, 2_250_000)),
        *(call("bfloat16", count) for count in (4_096, 600_000)),
        call("float16", 500_000),
        call("float64", 1),
        call("int64", 64),
        call("int32", 5_000),
    ],
    # 56 all-reduces of 8 to 512 KiB a step, and 8 all-gathers of 16 or 128 KiB from each rank.
    "tensor-parallel": [
        each
        for layer in range(8)
        for each in (
            *(call("bfloat16", 4096 << doublings) for doublings in range(7)),
            call("bfloat16", 65536 if layer % 2 else 8192, op="all_gather"),
        )
    ],
    # From 8 B to 8 MB, and 5.5 MB in the average step.
    "arrays": [
        call("float64", 1, 1),
        call("int64", 100, 7),
        call("float64", 1_000, 61),
        call("int64", 10_000, 251),
        call("float64", 20_000, 983),
    ],
}

# The ways to run a job. With plain `java`, a rank has no launcher and no ahead-of-time cache.
RUNNERS = {
    "muster": "Muster, `muster run`",
    "shared": "Muster, `muster run`, shared tensors",
    "java-options": "Muster, `java` with `jvm-options`",
    "java": "Muster, `java` with no flags",
    "openmpi": "Open MPI",
    "mpich": "MPICH",
    "copy": "memory copy",
}

# Milliseconds of each run, by runner and then by step.
Times = dict[str, dict[str, list[float]]]


def muster_output(subcommand: str) -> str:
    return subprocess.check_output([libraries.MUSTER, subcommand], text=True).strip()


def plain_java(ranks: int, options: list[str]) -> list[list[str]]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    group = [f"WORLD_SIZE={ranks}", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={port}"]
    class_path = f"{muster_output('classpath')}:{libraries.TEST_CLASSES}"
    java = [f"{os.environ['JAVA_HOME']}/bin/java", *options, "-cp", class_path, DRIVER]
    return [["env", f"RANK={rank}", *group, *java] for rank in range(ranks)]


def commands(runner: str, ranks: int) -> list[list[str]]:
    """Returns the commands of the processes to start. The first process prints the figures."""
    match runner:
        case "muster" | "shared":
            launcher = [libraries.MUSTER, "run", "-n", str(ranks), "--fail-fast", f"-J-Dshared={runner == 'shared'}"]
            return [[*launcher, "-cp", libraries.TEST_CLASSES, DRIVER]]
        case "java-options":
            return plain_java(ranks, muster_output("jvm-options").split())
        case "java":
            return plain_java(ranks, [])
        case "copy":
            return [[*libraries.mpirun("openmpi", ranks), libraries.compile_driver("openmpi", "mpi_job", "-DCOPY")]]
        case _:
            return [[*libraries.mpirun(runner, ranks), libraries.compile_driver(runner, "mpi_job")]]


def run_once(runner: str, ranks: int, mix: str) -> dict[str, float]:
    limit = ["timeout", str(LIMIT_SECONDS)]
    to_start = [[*limit, *command, str(STEPS), *MIXES[mix]] for command in commands(runner, ranks)]
    launched_ms = time.time() * 1e3
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in to_start]
    outputs = [process.communicate()[0] for process in processes]
    if any(process.returncode for process in processes):
        sys.exit(f"compare: {RUNNERS[runner]} failed in the mix {mix}.")
    lines = (line.removeprefix("[rank 0] ").split(",") for line in outputs[0].splitlines())
    figures = {name: float(value) for name, value in lines}
    figures[START_UP] = figures.pop("ready") - launched_ms
    return figures


def default_runners(ranks: int) -> list[str]:
    return ["muster", "shared", "java-options", "java", *libraries.mpis_for(ranks), "copy"]


def measure(mix: str, ranks: int, runners: Sequence[str], runs: int) -> Times:
    times: Times = {runner: defaultdict(list) for runner in runners}
    for run in range(runs):
        print(f"{mix}, {ranks} ranks: run {run + 1} of {runs}", file=sys.stderr)
        for runner in runners:
            for step, millis in run_once(runner, ranks, mix).items():
                times[runner][step].append(millis)
    return times


def ratio(times: Times, runner: str, step: str) -> float:
    """Returns the faster MPI's median time up to a step, divided by that of a runner."""
    peer = min(statistics.median(times[mpi][step]) for mpi in libraries.MPIS if mpi in times)
    return peer / statistics.median(times[runner][step])


def show(mix: str, ranks: int, times: Times) -> None:
    print(f"\n{mix}, {ranks} ranks: median milliseconds inside the library, up to each step.")
    print("In brackets, the faster MPI's time divided by that one.")
    print(f"{'':14}{START_UP:>10}" + "".join(f"{step:>18}" for step in REPORTED_STEPS))
    for runner, by_step in times.items():
        cells = (
            f"{statistics.median(by_step[step]):.1f} ({ratio(times, runner, step):.2f})" for step in REPORTED_STEPS
        )
        print(f"{runner:14}{statistics.median(by_step[START_UP]):>10.0f}" + "".join(f"{cell:>18}" for cell in cells))
