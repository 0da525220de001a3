"""Runs Muster, Open MPI, MPICH and Gloo in turns, and prints the median of each and their ratios."""

import argparse
import csv
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence

import job
import libraries
from libraries import HERE, MUSTER

CSV_LINE = re.compile(r"[\w.]+(,[\w.]+)+")
COLLECTIVES = [
    "all_reduce",
    "all_reduce_all",
    "reduce",
    "scan",
    "exclusive_scan",
    "broadcast",
    "all_gather",
    "reduce_scatter",
    "gather",
    "scatter",
    "all_to_all",
    "all_to_all_v",
    "broadcast_bytes",
    "all_gather_bytes",
    "barrier",
]
# Makes process_vm_readv fail as Yama does. Other system calls pass a seccomp filter, and are not traced.
DENY_REMOTE_READS = [
    *("strace", "--follow-forks", "--seccomp-bpf", "--output=/dev/null"),
    *("--trace=process_vm_readv", "--inject=process_vm_readv:error=EPERM"),
]
GLOO_OPS = ["all_reduce", "send_recv", "batch_ring"]
OTHER_OPS = ["all_reduce_out", "send_recv", "batch_ring"]
UNITS = {"k": 1 << 10, "m": 1 << 20, "g": 1 << 30}

# The microseconds of each run, by library, operation and size.
Times = dict[tuple[str, str, int], list[float]]


def size(text: str) -> int:
    return int(text[:-1]) * UNITS[text[-1].lower()] if text[-1].lower() in UNITS else int(text)


def command(args: argparse.Namespace, library: str, ranks: int) -> list[str]:
    """Returns the command that times a library. It prints CSV with at least the columns op, bytes and time_us."""
    sizes = [str(each) for each in args.sizes]
    if library in libraries.MPIS:
        driver = libraries.compile_driver(library, "mpi_bench", *(["-DBARRIERS"] if args.barriers else []))
        return [
            *libraries.mpirun(library, ranks, args.transport),
            driver,
            ",".join(args.ops),
            str(args.seconds),
            *sizes,
        ]
    if library == "gloo":
        return [*libraries.KEEP_MEMORY, sys.executable, str(HERE / "gloo_bench.py"), str(ranks), args.ops[0], *sizes]
    ops = ["copy"] if library == "copy" else args.ops
    transport = "ipc" if library == "aeron" else args.transport
    options = [f"--transport={transport}", f"--seconds={args.seconds}", f"--sizes={','.join(sizes)}", "--csv"]
    options += ["--barriers"] if args.barriers else []
    options += ["--shared"] if library == "shared" else []
    return [*(DENY_REMOTE_READS if library == "denied" else []), MUSTER, "bench", *ops, "-n", str(ranks), *options]


def run(command: list[str]) -> list[dict[str, str]]:
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=1800, env=environment, check=False)
    if done.returncode != 0:
        sys.exit(f"compare: `{' '.join(command)}` exited with status {done.returncode}.")
    # Gloo's ranks print their own messages on standard output, so keep only the lines of CSV.
    return list(csv.DictReader(line for line in done.stdout.splitlines() if CSV_LINE.fullmatch(line)))


def measure(args: argparse.Namespace, ranks: int) -> Times:
    """Runs every library several times, and returns the times of all runs.

    The times of the memory copy are filed under the first operation that was asked for. At each size, the library "mpi"
    has the runs of whichever MPI has the lower median.
    """
    times: Times = defaultdict(list)
    mpis = libraries.mpis_for(ranks) if "mpi" in args.peers else []
    for repetition in range(args.runs):
        print(f"{ranks} ranks: run {repetition + 1} of {args.runs}", file=sys.stderr)
        for library in ["muster", *mpis, *(peer for peer in args.peers if peer != "mpi")]:
            for row in run(command(args, library, ranks)):
                op = args.ops[0] if library == "copy" else row["op"]
                times[library, op, int(row["bytes"])].append(float(row["time_us"]))
    for library, op, each in list(times):
        if library in mpis:
            times["mpi", op, each] = min((times[mpi, op, each] for mpi in mpis), key=statistics.median)
    return times


def compare(args: argparse.Namespace, ranks: int) -> None:
    median = {key: statistics.median(runs) for key, runs in measure(args, ranks).items()}
    print(f"\n{ranks} ranks, {args.transport}: microseconds, median of {args.runs} interleaved runs.")
    print("A ratio above 1 means that Muster is faster. At each size, mpi is the faster of Open MPI and MPICH.")
    print(f"{'':16}{'bytes':>10}{'muster':>12}" + "".join(f"{peer:>12}{'ratio':>9}" for peer in args.peers))
    for op in args.ops:
        sizes = [0] if op == "barrier" else args.sizes
        ratios = {peer: [median[peer, op, each] / median["muster", op, each] for each in sizes] for peer in args.peers}
        for i, each in enumerate(sizes):
            cells = (f"{median[peer, op, each]:>12.2f}{ratios[peer][i]:>9.2f}" for peer in args.peers)
            print(f"{op:16}{each:>10}{median['muster', op, each]:>12.2f}" + "".join(cells))
        means = (f"{statistics.geometric_mean(ratios[peer]):>21.2f}" for peer in args.peers)
        print(f"{'geometric mean':>38}" + "".join(means))


def whole_jobs(args: argparse.Namespace) -> None:
    libraries.build()
    for ranks in args.ranks:
        for mix in args.mixes:
            job.show(mix, ranks, job.measure(mix, ranks, job.default_runners(ranks), args.runs))


def recovery(args: argparse.Namespace) -> None:
    """Times the recovery from a kill. The exit status is ignored, because a run in which a rank dies always fails."""
    libraries.build()
    launcher = [MUSTER, "run", "-n", "4", "--transport", args.transport]
    mpirun = [*libraries.mpirun("openmpi", 4, args.transport), "--with-ft", "ulfm"]
    commands = {
        "muster": [*launcher, "-cp", libraries.TEST_CLASSES, "io.muster.tests.soak.FirstFailure"],
        "ulfm": [*mpirun, libraries.compile_driver("openmpi", "ulfm_bench")],
    }
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(args.runs):
        for library, command in commands.items():
            # ULFM sometimes never ends. On the SIGTERM from `timeout`, either launcher stops its ranks too.
            limited = ["timeout", "12", *command, str(args.after)]
            done = subprocess.run(limited, capture_output=True, text=True, check=False)
            times[library] += map(float, re.findall(r"recovery,3,([\d.]+)", done.stdout))
    print(f"From SIGKILL to the survivors' all-reduce, 4 ranks, after {args.after} all-reduces:")
    print(f"milliseconds, over {args.runs} interleaved runs.")
    for library, values in times.items():
        spread = f"median {statistics.median(values):.1f}, from {min(values)} to {max(values)}; " if values else ""
        print(f"{library:>8}: {spread}{len(values)} runs recovered")


def training(args: argparse.Namespace) -> None:
    libraries.build("-Dmaven.test.skip", "--projects", "launcher,examples/djl", "--also-make")
    example = libraries.ROOT / "examples" / "djl" / "target"
    program = ["-cp", f"{example / 'classes'}:{(example / 'classpath').read_text()}", "io.muster.examples.DjlStepBench"]
    # In some runs malloc would give PyTorch's temporaries back to the kernel at each step, which doubles the time.
    malloc = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", **malloc}
    times: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for _ in range(args.runs):
        for ranks in ("1", "2"):
            for library, command in {
                "muster": [MUSTER, "run", "-n", ranks, "--transport", args.transport, *program],
                "ddp": [sys.executable, str(HERE / "ddp_bench.py"), ranks],
            }.items():
                output = subprocess.check_output([*command, *args.networks], text=True, env=environment, timeout=1800)
                for network, micros in re.findall(r"step,(\w+),([\d.]+)", output):
                    times[library, network, ranks].append(float(micros))
                    print(f"{library}, {ranks} ranks, {network}: {micros}", file=sys.stderr)
    print(f"A training step: microseconds, median of {args.runs} interleaved runs.")
    print(f"{'':24}{'1 rank':>12}{'2 ranks':>12}{'added':>12}")
    for network in args.networks:
        added = {}
        for library in ("muster", "ddp"):
            one, two = (statistics.median(times[library, network, ranks]) for ranks in ("1", "2"))
            added[library] = two - one
            print(f"{network:16}{library:8}{one:>12.0f}{two:>12.0f}{two - one:>12.0f}")
        print(f"{'Muster adds this share of what DDP adds':>48}{added['muster'] / added['ddp']:>12.2f}")


def parse(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/compare", description=__doc__)
    parser.add_argument(
        "ops",
        nargs="*",
        default="all_reduce",
        metavar="OP",
        choices=[*COLLECTIVES, *OTHER_OPS, "collectives", "job", "recovery", "training"],
        help="operations of `muster bench`, collectives for all of those, job, recovery or training",
    )
    parser.add_argument("-n", "--ranks", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--sizes", type=lambda text: list(map(size, text.split(","))), default="8,1k,64k,1m,16m,64m")
    parser.add_argument("--mixes", nargs="+", choices=job.MIXES, default=job.MIXES, help="for job: by default all")
    parser.add_argument("--after", type=int, default=0, help="for recovery: the all-reduces before the kill")
    parser.add_argument("--networks", nargs="+", default=["256x10", "1024x1024x10"], help="for training: layer widths")
    parser.add_argument("--barriers", action="store_true", help="Muster and MPI follow each call with a barrier")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="for how long Muster and MPI measure a size")
    parser.add_argument("--transport", default="auto", choices=["auto", "ipc", "tcp"], help="for Muster and MPI")
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=["mpi", "gloo", "aeron", "shared", "denied", "copy"],
        help="by default, the libraries that can; aeron is Muster's transport ipc, shared is Muster on shared tensors, "
        "denied is Muster without remote reads, and copy is a memory copy",
    )
    args = parser.parse_args(argv)
    args.ops = [args.ops] if isinstance(args.ops, str) else COLLECTIVES if "collectives" in args.ops else args.ops
    if "job" in args.ops and (args.peers or args.transport != "auto"):
        parser.error("A job runs every library with its default transport. Leave out --peers and --transport.")
    gloo_can = len(args.ops) == 1 and args.ops[0] in GLOO_OPS
    args.peers = args.peers or (["mpi", "gloo", "copy"] if gloo_can else ["mpi"])
    if "gloo" in args.peers and not gloo_can:
        parser.error(f"Gloo's driver takes one operation of: {', '.join(GLOO_OPS)}.")
    return args


def main() -> None:
    args = parse()
    if "job" in args.ops:
        whole_jobs(args)
    elif "recovery" in args.ops:
        recovery(args)
    elif "training" in args.ops:
        training(args)
    else:
        for ranks in args.ranks:
            compare(args, ranks)


if __name__ == "__main__":
    main()
