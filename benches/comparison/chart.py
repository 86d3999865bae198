"""The rates with a reading consumer, as a chart: a panel for each workload and mode."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .ceilings import COPY, DISK, PINNED
from .contenders import OURS, PEERS
from .report import best, distinct, where
from .run import MODES, Record

COLOURS = ["#0072b2", "#000000", "#0072b2", "#56b4e9", "#009e73", "#cc79a7", "#7f3c8d", "#e69f00"]
LINES: list[tuple[str, list[str], dict[str, Any]]] = [
    (OURS, [OURS], {"color": "#d55e00", "linewidth": 2.8, "marker": "o", "zorder": 3}),
    *((name, [name], {"color": c, "marker": m}) for name, c, m in zip(PEERS, COLOURS, "sPsD^v<>", strict=True)),
    ("plain copy or read", [COPY, PINNED, DISK], {"color": "gray", "linestyle": ":", "marker": "_"}),
]


def draw(records: list[Record], path: Path) -> None:
    workloads, sizes = distinct(records, "workload"), sorted(distinct(records, "bunch"))
    modes = [mode for mode in MODES if where(records, mode=mode)]
    figure = Figure(figsize=(max(8, 2.5 * len(modes)), 0.9 + 2.4 * len(workloads)), layout="constrained")
    grid = figure.subplots(len(workloads), len(modes), sharex=True, sharey="row", squeeze=False)
    legend = {}
    for workload, row in zip(workloads, grid, strict=True):
        for mode, axes in zip(modes, row, strict=True):
            for label, names, style in LINES:
                rates = [best(records, *names, workload=workload, mode=mode, bunch=size) for size in sizes]
                if points := [(size, rate / 1e6) for size, rate in zip(sizes, rates, strict=True) if rate]:
                    legend[label] = axes.loglog(*zip(*points, strict=True), markersize=4, **style)[0]
            axes.set_title(f"{workload}, {mode}", fontsize=10)
            axes.set_xticks(sizes, map(str, sizes))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
            axes.grid(axis="y", alpha=0.3)
        row[0].set_ylabel("M rows/s")
    for axes in grid[-1]:
        axes.set_xlabel("bunch size")
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bunchline"}):
        figure.savefig(path, metadata={"Date": None})
