"""Runs Muster, Open MPI and Gloo in turns, and prints the median of each and their ratios."""

import argparse
import csv
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
MUSTER = HERE.parent / "bin" / "muster"
MPIRUN = [Path(sys.executable).parent / "mpirun", "--allow-run-as-root", "--oversubscribe"]
CSV_LINE = re.compile(r"[\w.]+(,[\w.]+)+")
COLLECTIVES = ["all_reduce", "all_reduce_all", "reduce", "broadcast", "all_gather", "reduce_scatter", "gather", "scatter",
               "all_to_all", "all_to_all_v", "broadcast_bytes", "all_gather_bytes", "barrier"]
GLOO_OPS = ["all_reduce", "send_recv", "batch_ring"]
UNITS = {"k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def size(text):
    return int(text[:-1]) * UNITS[text[-1].lower()] if text[-1].lower() in UNITS else int(text)


def mpi_links(args):
    btl = ["self,tcp", "--mca", "btl_tcp_if_include", "lo"] if args.transport == "tcp" else ["self,sm"]
    return ["--mca", "pml", "ob1", "--mca", "btl", *btl]


def command(args, library, ranks):
    """Returns one that prints CSV with at least the columns op, bytes and time_us."""
    sizes = [str(each) for each in args.sizes]
    if library == "mpi":
        return [*MPIRUN, *mpi_links(args), "-n", ranks,
                HERE / "target" / "mpi_bench", ",".join(args.ops), args.seconds, *sizes]
    if library == "gloo":
        return [sys.executable, HERE / "gloo_bench.py", ranks, args.ops[0], *sizes]
    return [MUSTER, "bench", *(["copy"] if library == "copy" else args.ops), "-n", ranks, "--csv",
            "--transport", "ipc" if library == "aeron" else args.transport,
            "--seconds", args.seconds, "--sizes", ",".join(sizes)]


def run(command):
    done = subprocess.run([str(part) for part in command], stdout=subprocess.PIPE, text=True, timeout=1800,
                          env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"})
    if done.returncode != 0:
        sys.exit(f"compare: {command[0]} exited with status {done.returncode}.")
    # Gloo greets on standard output, from several ranks at once.
    return list(csv.DictReader(line for line in done.stdout.splitlines() if CSV_LINE.fullmatch(line)))


def medians(args, ranks):
    """Returns microseconds by library, operation and size. A copy counts as the first operation."""
    times = defaultdict(list)
    for turn in range(args.runs):
        print(f"{ranks} ranks: run {turn + 1} of {args.runs}", file=sys.stderr)
        for library in ["muster", *args.peers]:
            for row in run(command(args, library, ranks)):
                op = args.ops[0] if library == "copy" else row["op"]
                times[library, op, int(row["bytes"])].append(float(row["time_us"]))
    return {key: statistics.median(values) for key, values in times.items()}


def compare(args, ranks):
    median = medians(args, ranks)
    print(f"\n{ranks} ranks, {args.transport}: microseconds, median of {args.runs} interleaved runs.")
    print("A ratio above 1 means that Muster is faster.")
    print(f"{'':16}{'bytes':>10}{'muster':>12}" + "".join(f"{peer:>12}{'ratio':>9}" for peer in args.peers))
    for op in args.ops:
        sizes = [0] if op == "barrier" else args.sizes
        ratios = {peer: [median[peer, op, each] / median["muster", op, each] for each in sizes] for peer in args.peers}
        for i, each in enumerate(sizes):
            print(f"{op:16}{each:>10}{median['muster', op, each]:>12.2f}"
                  + "".join(f"{median[peer, op, each]:>12.2f}{ratios[peer][i]:>9.2f}" for peer in args.peers))
        print(f"{'geometric mean':>38}"
              + "".join(f"{statistics.geometric_mean(ratios[peer]):>21.2f}" for peer in args.peers))


def recovery(args):
    """A run in which a rank dies exits non-zero, so only its figure counts."""
    subprocess.run([HERE.parent / "bin" / "mvn", "--quiet", "-Dquick", "-DskipTests", "package"], check=True)
    libraries = {
        "muster": [MUSTER, "run", "-n", 4, "--transport", args.transport,
                   "-cp", HERE.parent / "tests" / "target" / "test-classes", "io.muster.tests.soak.FirstFailure"],
        "ulfm": [*MPIRUN, "--with-ft", "ulfm", *mpi_links(args), "-n", 4, HERE / "target" / "ulfm_bench"],
    }
    times = defaultdict(list)
    for _ in range(args.runs):
        for library, command in libraries.items():
            # ULFM sometimes never ends. SIGTERM lets either launcher take its ranks along.
            done = subprocess.run(["timeout", "12", *map(str, command), str(args.after)], capture_output=True, text=True)
            times[library] += map(float, re.findall(r"recovery,3,([\d.]+)", done.stdout))
    print(f"From SIGKILL to the survivors' all-reduce, 4 ranks, after {args.after} all-reduces:")
    print(f"milliseconds, over {args.runs} interleaved runs.")
    for library, values in times.items():
        spread = f"median {statistics.median(values):.1f}, from {min(values)} to {max(values)}; " if values else ""
        print(f"{library:>8}: {spread}{len(values)} runs recovered")


def training(args):
    example = HERE.parent / "examples" / "djl" / "target"
    subprocess.run([HERE.parent / "bin" / "mvn", "--quiet", "-Dquick", "-Dmaven.test.skip",
                    "--projects", "launcher,examples/djl", "--also-make", "package"], check=True)
    class_path = f"{example / 'classes'}:{(example / 'classpath').read_text()}"
    # Whether malloc gives PyTorch's temporaries back to the kernel at each step is a matter of luck, and doubles its time.
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1",
                   "MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
    times = defaultdict(list)
    for _ in range(args.runs):
        for ranks in ("1", "2"):
            for library, command in {
                "muster": [MUSTER, "run", "-n", ranks, "--transport", args.transport, "-cp", class_path,
                           "io.muster.examples.DjlStepBench"],
                "ddp": [sys.executable, HERE / "ddp_bench.py", ranks],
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


def parse(argv=None):
    parser = argparse.ArgumentParser(prog="benchmarks/compare", description=__doc__)
    parser.add_argument("ops", nargs="*", default="all_reduce", metavar="OP",
                        choices=[*COLLECTIVES, "send_recv", "batch_ring", "collectives", "recovery", "training"],
                        help="operations of `muster bench`, collectives for all of those, recovery or training")
    parser.add_argument("-n", "--ranks", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--sizes", type=lambda text: [size(each) for each in text.split(",")],
                        default="8,1k,64k,1m,16m,64m")
    parser.add_argument("--after", type=int, default=0, help="for recovery: the all-reduces before the kill")
    parser.add_argument("--networks", nargs="+", default=["256x10", "1024x1024x10"], help="for training: layer widths")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="for how long Muster and Open MPI measure a size")
    parser.add_argument("--transport", default="auto", choices=["auto", "ipc", "tcp"], help="for Muster and Open MPI")
    parser.add_argument("--peers", nargs="+", choices=["mpi", "gloo", "aeron", "copy"],
                        help="by default, the libraries that can; aeron is Muster's transport ipc, and copy a memory copy")
    args = parser.parse_args(argv)
    args.ops = [args.ops] if isinstance(args.ops, str) else COLLECTIVES if "collectives" in args.ops else args.ops
    gloo_can = len(args.ops) == 1 and args.ops[0] in GLOO_OPS
    args.peers = args.peers or (["mpi", "gloo"] if gloo_can else ["mpi"])
    if "gloo" in args.peers and not gloo_can:
        parser.error(f"Gloo's driver takes one operation of: {', '.join(GLOO_OPS)}.")
    return args


def main():
    args = parse()
    if "recovery" in args.ops:
        recovery(args)
    elif "training" in args.ops:
        training(args)
    else:
        for ranks in args.ranks:
            compare(args, ranks)


if __name__ == "__main__":
    main()
