"""Measures the comparisons of docs/performance.md, and rewrites their tables and the plot."""

import argparse
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean, median, quantiles

import matplotlib.pyplot as plt

import compare
import job
import libraries

DOCS = libraries.ROOT / "docs"
RUNS = 5
SIZES = {8: "8 B", 1 << 10: "1 KiB", 64 << 10: "64 KiB", 1 << 20: "1 MiB", 16 << 20: "16 MiB", 64 << 20: "64 MiB"}
NAMES = {"muster": "Muster", "mpi": "MPI", "aeron": "Muster on Aeron IPC", "gloo": "Gloo", "copy": "memory copy"}
OTHERS = " ".join([*compare.COLLECTIVES[1:], "batch_ring"])

# A part is one table of the page, which marks it with a comment that holds the part's name.
# The tables of whole jobs, each with its number of ranks and its runners.
JOBS = {"job-2": (2, job.default_runners(2)), "job-4": (4, ["muster", "shared", *libraries.mpis_for(4), "copy"])}
# The tables of single calls, each with its arguments for compare.py.
CALLS = {
    "all-reduce-2": "all_reduce -n 2 --peers mpi aeron gloo copy",
    "all-reduce-4": "all_reduce -n 4 --peers mpi gloo copy",
    "ping-pong": "send_recv -n 2 --peers mpi aeron copy",
    "others-2": f"{OTHERS} -n 2",
    "others-4": f"{OTHERS} -n 4",
    "tcp": "all_reduce -n 2 --transport tcp --peers mpi",
}

# The microseconds of each run, by library and then in the order of the sizes.
Sweep = dict[str, list[list[float]]]


def results_file(part: str) -> Path:
    return libraries.TARGET / f"{part}.json"


def measure(part: str, runs: int) -> dict[str, job.Times] | dict[str, Sweep]:
    """Returns the figures of a table, by mix or by operation."""
    if part in JOBS:
        return {mix: job.measure(mix, *JOBS[part], runs) for mix in job.MIXES}
    args = compare.parse(f"{CALLS[part]} --runs {runs} --seconds 0.1".split())
    sweeps: dict[str, Sweep] = {}
    for (library, op, _), times in compare.measure(args, *args.ranks).items():
        sweeps.setdefault(op, {}).setdefault(library, []).append(times)
    return sweeps


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def bold_if_loss(ratio: float) -> str:
    return f"**{figure(ratio)}**" if ratio < 1 else figure(ratio)


def cell(runs: list[float], ratio: float | None = None) -> str:
    lower, middle, upper = quantiles(runs, method="inclusive")
    return f"{figure(middle)} ±{(upper - lower) / 2 / middle:.0%}" + (f" ({bold_if_loss(ratio)})" if ratio else "")


def markdown(heads: list[str], rows: Iterable[list[str]]) -> str:
    head, *body = ("| " + " | ".join(cells) + " |" for cells in [["", *heads], *rows])
    return "\n".join([head, "|---|" + "--:|" * len(heads), *body])


def job_rows(mixes: dict[str, job.Times]) -> Iterator[list[str]]:
    for mix, times in mixes.items():
        yield [f"**{mix}**", *[""] * (1 + len(job.REPORTED_STEPS))]
        for runner, by_step in times.items():
            is_muster = runner not in [*libraries.MPIS, "copy"]
            cells = (
                cell(by_step[step], job.ratio(times, runner, step) if is_muster else None)
                for step in job.REPORTED_STEPS
            )
            yield [job.RUNNERS[runner], cell(by_step[job.START_UP]), *cells]


def compared(sweep: Sweep, shown: str, peer: str) -> list[str]:
    """Returns a row: the times of `shown`, each with the ratio of `peer` to Muster, and then the mean ratio."""
    ratios = [median(theirs) / median(ours) for theirs, ours in zip(sweep[peer], sweep["muster"], strict=True)]
    return [*map(cell, sweep[shown], ratios), *[""] * (len(SIZES) - len(ratios)), bold_if_loss(geometric_mean(ratios))]


def library_rows(sweep: Sweep) -> Iterator[list[str]]:
    for library in filter(sweep.__contains__, NAMES):
        has_no_ratio = library in ("muster", "copy")
        yield [
            NAMES[library],
            *([*map(cell, sweep[library]), ""] if has_no_ratio else compared(sweep, library, library)),
        ]


def table(part: str) -> str:
    figures = json.loads(results_file(part).read_text())
    if part in JOBS:
        return markdown(
            [job.START_UP, *(f"up to step {int(step):,}" for step in job.REPORTED_STEPS)], job_rows(figures)
        )
    heads = [*SIZES.values(), "geometric mean"]
    if len(figures) == 1:
        return markdown(heads, library_rows(*figures.values()))
    return markdown(heads, ([f"`{op}`", *compared(sweep, "muster", "mpi")] for op, sweep in figures.items()))


def plot() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "muster", "font.size": 9})
    canvas, panels = plt.subplots(1, len(job.MIXES), figsize=(11, 3.4), sharey=True, layout="constrained")
    two, four = (json.loads(results_file(part).read_text()) for part in JOBS)
    lines = [
        (two, "muster", "2 ranks", "o-", "#d55e00"),
        (four, "muster", "4 ranks", "o-", "#009e73"),
        (two, "java", "2 ranks, plain java with no flags", "o:", "#e69f00"),
        (two, "copy", "2 ranks that only copy memory", "--", "#888888"),
    ]
    for panel, mix in zip(panels, job.MIXES, strict=True):
        panel.axhline(1, color="#0072b2", label="the faster MPI")
        for mixes, runner, label, style, colour in lines:
            ratios = [job.ratio(mixes[mix], runner, step) for step in job.REPORTED_STEPS]
            panel.semilogy(job.REPORTED_STEPS, ratios, style, color=colour, label=label, markersize=3)
        panel.set(title=mix, xlabel="time inside the library up to this step", ylim=(1 / 100, 7))
        panel.set_yticks([0.01, 0.03, 0.1, 0.3, 1, 3], ["0.01", "0.03", "0.1", "0.3", "1", "3"])
        panel.minorticks_off()
        panel.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel("speed over MPI's (higher is faster)")
    canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    canvas.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    parts = [*JOBS, *CALLS]
    parser = argparse.ArgumentParser(prog="benchmarks/compare report", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, metavar="PART", help=f"by default all: {', '.join(parts)}")
    parser.add_argument("--runs", type=int, default=RUNS)
    args = parser.parse_args()
    libraries.build()
    page = DOCS / "performance.md"
    for part in args.parts or parts:
        results_file(part).write_text(json.dumps(measure(part, args.runs)))
        old_table = f"(?s)(?<=<!-- {part} -->\n).*?(?=<!-- end -->)"
        page.write_text(re.sub(old_table, f"\n{table(part)}\n\n", page.read_text(), count=1))
    if all(results_file(part).exists() for part in JOBS):
        plot()


if __name__ == "__main__":
    main()
