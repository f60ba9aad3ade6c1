"""The README's chart: how many times better than its peer each headline figure is."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import pyplot

from benchmarks.figures import Figure
from benchmarks.stacks import STACKS

COLOURS = {"embedded": "#0f766e", "shared": "#5eb8ae"}
BAR = 0.36


def draw(figures: Mapping[str, Sequence[Figure]], path: Path) -> None:
    """`figures` has those of each stack."""
    ratios = {
        stack: {f"{it.label}\nbeside {it.peer}": it.ratio for it in own if it.is_charted and it.ratio}
        for stack, own in figures.items()
    }
    labels = list(dict.fromkeys(label for own in ratios.values() for label in own))
    if not labels:
        return
    chart, axes = pyplot.subplots(figsize=(9, 1.1 + 0.55 * len(labels)), layout="constrained")
    for place, (stack, own) in enumerate(ratios.items()):
        rows = [labels.index(label) + (place - 0.5) * BAR for label in own]
        lengths = [ratio - 1 for ratio in own.values()]
        bars = axes.barh(rows, lengths, BAR, left=1, color=COLOURS[stack], label=STACKS[stack])
        axes.bar_label(bars, [f"{it:,.{int(it < 100)}f}x" for it in own.values()], padding=3, fontsize=9)
    axes.set(xscale="log", xlabel="Times better than the peer", yticks=range(len(labels)), yticklabels=labels)
    axes.xaxis.set_major_formatter("{x:,.0f}x")
    axes.margins(x=0.1)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    chart.savefig(path, dpi=110)
