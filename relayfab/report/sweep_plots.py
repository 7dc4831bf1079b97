"""A sweep's measure against one of its axes, with the spread over seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from relayfab.report.style import GREEN, WIDTH_INCHES, colours_of, label

MOST_PANELS = 24
_PANELS_ACROSS = 3


class Mark(NamedTuple):
    panel: str
    series: str
    x: str | float
    mean: float
    deviation: float


def sweep_plot(marks: Sequence[Mark], x_name: str, y_name: str) -> Figure:
    titles = list(dict.fromkeys(mark.panel for mark in marks))[:MOST_PANELS]
    names = list(dict.fromkeys(mark.series for mark in marks))
    ticks = list(dict.fromkeys(mark.x for mark in marks))
    across = 2 if len(titles) == 4 else min(len(titles), _PANELS_ACROSS)
    down = -(-len(titles) // across)
    figure = Figure((WIDTH_INCHES, 0.6 + 2.9 * down))
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    colours, keys = colours_of(names) | {"": GREEN}, {}
    numeric = not any(isinstance(tick, str) for tick in ticks)
    for place, (axes, title) in enumerate(zip(panels, titles, strict=False)):
        for order, name in enumerate(names):
            own = [mark for mark in marks if (mark.panel, mark.series) == (title, name)]
            if not own:
                continue
            own.sort(key=lambda mark: mark.x if numeric else ticks.index(mark.x))
            means, spreads = np.array([mark[3:] for mark in own]).T
            if numeric:
                xs = [float(mark.x) for mark in own]
                drawn = axes.errorbar(
                    xs, means, spreads, marker="o", capsize=3, color=colours[name]
                )
                keys[name] = drawn.lines[0]
            else:
                width = 0.8 / len(names)
                xs = [ticks.index(mark.x) + (order - (len(names) - 1) / 2) * width for mark in own]
                keys[name] = axes.bar(
                    xs, means, width, yerr=spreads, capsize=2, color=colours[name]
                )[0]
        _mark_axis(axes, ticks, numeric, crowded=across > 1)
        axes.set(xlabel=x_name, ylabel="" if place % across else y_name)
        axes.set_title("\n".join(label(part, 110 // across) for part in title.split("\n")))
        axes.grid(axis="y")
    panels[0].set_ylim(bottom=0)
    for axes in panels[len(titles) :]:
        axes.set_axis_off()
    if any(names):
        figure.legend(
            keys.values(),
            list(map(label, keys)),
            loc="outside upper right",
            ncols=min(5, len(keys)),
        )
    return figure


def _mark_axis(axes: Axes, ticks: list[str | float], numeric: bool, crowded: bool) -> None:
    if not numeric:
        slanted = crowded or len(ticks) > 5
        texts = [label(str(tick), 28) for tick in ticks]
        axes.set_xticks(
            range(len(ticks)), texts, rotation=25 * slanted, ha="right" if slanted else "center"
        )
        return
    numbers = sorted(map(float, ticks))
    if 0 < 8 * numbers[0] <= numbers[-1]:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    shown = numbers[:: 1 + len(numbers) // 10]
    axes.set_xticks(shown, [f"{number:,g}" for number in shown])
