"""Measures the comparisons of docs/performance.md, and rewrites their tables and the plot."""

import argparse
import json
import re
from statistics import geometric_mean

import matplotlib.pyplot as plt

import compare

DOCS = compare.HERE.parent / "docs"
SIZES = {8: "8 B", 1 << 10: "1 KiB", 64 << 10: "64 KiB", 1 << 20: "1 MiB", 16 << 20: "16 MiB", 64 << 20: "64 MiB"}
NAMES = {"muster": "Muster", "aeron": "Muster on Aeron IPC", "mpi": "Open MPI", "gloo": "Gloo", "copy": "memory copy"}
COLOURS = {"muster": "#d55e00", "aeron": "#e69f00", "mpi": "#0072b2", "gloo": "#009e73", "copy": "#888888"}
OTHERS = " ".join([*compare.COLLECTIVES[1:], "batch_ring"])
# A virtual machine's cores can keep one distance for seconds, so many short runs say more than a few long ones.
MANY_RUNS = "--runs 9 --seconds 0.2"

# Each is the arguments of a comparison, and a table that the page marks with its name.
PARTS = {
    "all-reduce-2": f"all_reduce -n 2 --peers mpi aeron gloo copy {MANY_RUNS}",
    "all-reduce-4": f"all_reduce -n 4 --peers mpi gloo copy {MANY_RUNS}",
    "ping-pong": f"send_recv -n 2 --peers mpi aeron copy {MANY_RUNS}",
    "others-2": f"{OTHERS} -n 2 --seconds 0.1",
    "others-4": f"{OTHERS} -n 4 --seconds 0.1",
    "tcp": f"all_reduce -n 2 --transport tcp --peers mpi {MANY_RUNS}",
}
PLOTTED = {"all-reduce-2": "All-reduce, 2 ranks", "all-reduce-4": "All-reduce, 4 ranks", "ping-pong": "Ping-pong, one way"}


def saved(part):
    return compare.HERE / "target" / f"{part}.json"


def load(part):
    """Returns microseconds as [operation][library], in the order of the sizes."""
    times = {}
    for library, op, _, micros in json.loads(saved(part).read_text()):
        times.setdefault(op, {}).setdefault(library, []).append(micros)
    return times


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def row(cells):
    return "| " + " | ".join(cells) + " |"


def ratios(times, peer):
    return [theirs / ours for theirs, ours in zip(times[peer], times["muster"])]


def marked(ratio):
    return f"**{figure(ratio)}**" if ratio < 1 else figure(ratio)


def library_rows(times):
    for library, micros in times.items():
        if library in ("muster", "copy"):
            yield [NAMES[library], *map(figure, micros), ""]
        else:
            each = ratios(times, library)
            yield [NAMES[library], *(f"{figure(time)} ({marked(ratio)})" for time, ratio in zip(micros, each)),
                   marked(geometric_mean(each))]


def operation_rows(operations):
    for op, times in operations.items():
        each = ratios(times, "mpi")
        cells = [f"{figure(time)} ({marked(ratio)})" for time, ratio in zip(times["muster"], each)]
        yield [f"`{op}`", *cells, *[""] * (len(SIZES) - len(cells)), marked(geometric_mean(each))]


def table(part):
    operations = load(part)
    rows = library_rows(*operations.values()) if len(operations) == 1 else operation_rows(operations)
    return "\n".join([row(["", *SIZES.values(), "geometric mean"]), "|---|" + "--:|" * (len(SIZES) + 1), *map(row, rows)])


def plot():
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "muster", "font.size": 9})
    sheet, panels = plt.subplots(1, len(PLOTTED), figsize=(11, 3.4), sharey=True, layout="constrained")
    for panel, (part, title) in zip(panels, PLOTTED.items()):
        (times,) = load(part).values()
        for library, micros in times.items():
            panel.semilogy(list(SIZES.values()), [mpi / own for mpi, own in zip(times["mpi"], micros)],
                           "--" if library == "copy" else "o-", color=COLOURS[library], label=NAMES[library],
                           linewidth=2.4 if library == "muster" else 1.2, markersize=3)
        panel.set(title=title, ylim=(1 / 8, 16))
        panel.set_yticks([1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16], ["1/8", "1/4", "1/2", "1", "2", "4", "8", "16"])
        panel.minorticks_off()
        panel.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel("speed over Open MPI's (higher is faster)")
    sheet.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(NAMES), frameon=False)
    sheet.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(prog="benchmarks/compare report", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, metavar="PART", help=f"by default all: {', '.join(PARTS)}")
    for part in parser.parse_args().parts or PARTS:
        args = compare.parse(PARTS[part].split())
        saved(part).write_text(json.dumps([[*key, micros] for key, micros in compare.medians(args, *args.ranks).items()]))
        page = DOCS / "performance.md"
        page.write_text(re.sub(f"(<!-- {part} -->\n).*?(<!-- end -->)", lambda found: f"{found[1]}\n{table(part)}\n\n{found[2]}",
                               page.read_text(), flags=re.DOTALL))
    if all(saved(part).exists() for part in PLOTTED):
        plot()


if __name__ == "__main__":
    main()
