"""One picture of the labels that verdicts and drift alarms take."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

_COLOURS = ("#0b6e4f", "#8d99ae", "#e09f3e", "#9e2a2b")


def save(path, panels):
    """`panels` maps a title to rows, each a name and the labels that each method took."""
    figure = Figure(figsize=(14, 4.6), layout="constrained")
    for axes, (title, rows) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        methods = list(next(iter(rows.values())))
        for position, (method, colour) in enumerate(zip(methods, _COLOURS, strict=False)):
            taken = [row[method] for row in rows.values()]
            axes.plot(
                taken, np.arange(len(rows)), "o", color=colour, label=method, zorder=10 - position, alpha=0.9
            )
        axes.set_yticks(range(len(rows)), [name.replace(", ", ",\n") for name in rows])
        axes.set(
            title=title, xscale="log", xlabel="Median labels (fewer is better)", ylim=(len(rows) - 0.4, -1.4)
        )
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.grid(alpha=0.25)
        axes.legend(loc="upper center", ncols=2, frameon=False, fontsize="small", handletextpad=0)
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
