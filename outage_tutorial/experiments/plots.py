"""The paper's Figures 4 to 10, each drawn from its table."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..intervals import mean_rate
from ..style import line
from .figures import LOSSES, Point
from .results import load_results
from .summary import summarise

AXIS_LABELS = {
    "q_th": "threshold q",
    "rate_threshold": "rate threshold γ (bit/s/Hz)",
    "snr_db": "SNR (dB)",
    "horizon": "horizon l (samples)",
}
LIMITS = {
    1: ("single_threshold", "--", "Limit, Case 1 (last-sample rule)"),
    2: ("best_of_r", "-.", "Limit, Case 2 (best of R)"),
}
WEAK_POINTS: dict[str, dict[str, Any]] = {
    "theorem": {"label": "Few outages: the theorem's estimate", "markerfacecolor": "white"},
    "bound": {"label": "No outage: upper bound", "marker": "$↓$", "markersize": 10},
}
EACH_RETRAINING: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.5}
DEPTH_BELOW_DATA = 50  # limits plunge at easy settings, and would squash the measured curves


def fig4(table: pd.DataFrame) -> Figure:
    """Training and validation loss by epoch."""
    figure, axes = plt.subplots(1, 2, figsize=(6, 3.6), sharey=True)
    for ax, (loss, runs) in zip(axes, _by_loss(table), strict=True):
        style = line(loss)
        for split, colour, dashes in (("training", style["color"], "-"), ("validation", "k", "--")):
            curve = _mean_by(runs, "epoch", split)
            ax.plot(curve.value, dashes, color=colour, label=split)
            ax.fill_between(curve.index, curve.low, curve.high, color=colour, alpha=0.15, lw=0)
        each = runs.pivot(index="epoch", columns="seed", values="validation")
        ax.plot(each, color=style["color"], **EACH_RETRAINING)
        ax.set(title=style["label"], xlabel="epoch", ylabel="loss", yscale="log")
        ax.set_ylim(top=2)
        ax.legend(loc="upper right")
    return figure


def fig5(table: pd.DataFrame) -> Figure:
    """Outage against the threshold: Theorem 1 as lines, simulation as markers."""
    points = summarise(table)
    figure, axes = _panels(points.resources.nunique(), points.rate_threshold.nunique(), "q_th")
    panels = points.groupby(["resources", "rate_threshold"])
    for ax, ((resources, rate), panel) in zip(axes, panels, strict=True):
        for loss, curve in _by_loss(panel):
            style = line(loss)
            ax.plot(curve.q_th, curve.theory, color=style["color"])
            band = (curve.q_th, curve.theory_low, curve.theory_high)
            ax.fill_between(*band, color=style["color"], alpha=0.15, lw=0)
            draw_points(ax, curve[curve.q_th.isin(np.arange(11) / 10)], "q_th", style, dashes="")
        _draw_references(ax, panel, "q_th")
        ax.set_title(f"R = {resources}, γ = {rate:g}")
    return _add_legend(figure)


def fig6(table: pd.DataFrame) -> Figure:
    """The ROC curve, and beside it the misses on a log scale, where the outage is decided."""
    rates = table.assign(fpr=table.fp / (table.fp + table.tn), tpr=table.tp / (table.tp + table.fn))
    figure, (whole, corner) = plt.subplots(1, 2, figsize=(6, 3.4))
    grid = np.linspace(0, 1, 401)
    for loss, runs in _by_loss(rates):
        # Retrainings are averaged at equal false-positive rates: their scores have no common scale.
        reached = [run.groupby("fpr").tpr.max() for _, run in runs.groupby("seed")]
        curves = [pd.DataFrame({"fpr": grid, "tpr": np.interp(grid, c.index, c)}) for c in reached]
        roc, style = _mean_by(pd.concat(curves), "fpr", "tpr"), line(loss)
        for ax, curve in ((whole, roc), (corner, 1 - roc[roc.value < 1])):
            ax.plot(curve.value, markevery=0.2, **style)
            ax.fill_between(
                curve.index, curve.low, curve.high, color=style["color"], alpha=0.15, lw=0
            )
        for run in reached:
            corner.plot(1 - run[run < 1], color=style["color"], **EACH_RETRAINING)
    whole.plot([0, 1], [0, 1], ":", color=line("none")["color"], label="Guessing")
    whole.set(xlabel="false-positive rate", ylabel="true-positive rate", ylim=(0, 1.03))
    corner.set(xlabel="false-positive rate", ylabel="1 − true-positive rate", yscale="log")
    corner.set(xlim=(0, 0.6), ylim=(1e-4, 1))
    whole.legend()
    return figure


def fig7(table: pd.DataFrame) -> Figure:
    """Outage against the rate threshold, with a panel for each threshold."""
    return _outage_against("rate_threshold", table, rows="q_th")


def fig8(table: pd.DataFrame) -> Figure:
    """Outage against SNR, with a row for each rate threshold and a column for each case."""
    return _outage_against("snr_db", table, rows="rate_threshold")


fig9 = fig8


def fig10(table: pd.DataFrame) -> Figure:
    """Outage against the horizon."""
    return _outage_against("horizon", table, rows="q_th")


def draw_points(ax: Axes, points: pd.DataFrame, x: str, style: dict, dashes: str = "-") -> None:
    """Draw rows of :func:`summarise` with their intervals, marking those that saw few outages."""
    ax.plot(points[x], points.outage, linestyle=dashes, color=style["color"])
    for basis, part in points.groupby("basis"):
        errors = [part.outage - part.outage_low, part.outage_high - part.outage]
        look: dict = style | WEAK_POINTS.get(str(basis), {}) | {"linestyle": "", "elinewidth": 1}
        ax.errorbar(part[x], part.outage, None if basis == "bound" else errors, **look)


def _outage_against(x: str, table: pd.DataFrame, rows: str) -> Figure:
    points = summarise(table)
    figure, axes = _panels(points[rows].nunique(), points.case.nunique(), x, sharey="row")
    symbol = {"q_th": "q", "rate_threshold": "γ"}[rows]
    panels = list(zip(axes, points.groupby([rows, "case"]), strict=True))
    for ax, ((value, case), panel) in panels:
        for loss, curve in _by_loss(panel):
            draw_points(ax, curve, x, line(loss))
        _draw_references(ax, panel, x)
        ax.set_title(f"Case {case}, R = {panel.resources.iloc[0]}, {symbol} = {value:g}")
    lowest = points[["outage", "median"]].min(axis=None)
    for ax, _ in panels:
        ax.set_ylim(max(ax.get_ylim()[0], lowest / DEPTH_BELOW_DATA), 1.3)
    return _add_legend(figure)


def _draw_references(ax: Axes, panel: pd.DataFrame, x: str) -> None:
    """The outage with no predictor, the best possible one, and the paper's typical one."""
    typical = panel[panel.loss == "outage"]
    look: dict = line("outage") | {"marker": "", "label": "Outage loss, median retraining"}
    ax.plot(typical[x], typical["median"], linestyle=(0, (3, 1)), linewidth=1, **look)
    known = panel.merge(load_results("limits"), on=list(Point._fields), suffixes=("", "_exact"))
    column, dashes, label = LIMITS[panel.case.iloc[0]]
    curves = known.groupby(x)[["p1", column]].mean()
    ax.plot(curves.p1, ":", color=line("none")["color"], label="No predictor, P₁")
    ax.plot(curves[column], dashes, color=line("limit")["color"], linewidth=1.2, label=label)


def _by_loss(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(loss, table[table.loss == loss]) for loss in LOSSES if loss in set(table.loss)]


def _mean_by(table: pd.DataFrame, x: str, column: str) -> pd.DataFrame:
    """The mean over retrainings at each x, as columns ``value``, ``low`` and ``high``."""
    return pd.DataFrame({key: vars(mean_rate(runs)) for key, runs in table.groupby(x)[column]}).T


def _panels(rows: int, columns: int, x: str, sharey: Any = False) -> tuple[Figure, list[Axes]]:
    size = (6, 2.0 + 2.4 * rows)
    figure, axes = plt.subplots(
        rows, columns, figsize=size, sharex=True, sharey=sharey, squeeze=False
    )
    plt.setp(axes, yscale="log")
    plt.setp(axes[-1], xlabel=AXIS_LABELS[x])
    plt.setp(axes[:, 0], ylabel="outage probability")
    return figure, list(axes.flat)


def _add_legend(figure: Figure) -> Figure:
    """One legend below all panels. Marks that every loss may carry are shown in grey."""
    entries: dict = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    for look in WEAK_POINTS.values():
        if entries.pop(look["label"], None):
            grey: dict[str, Any] = {"color": "grey", "marker": "o", "linestyle": ""}
            entries[look["label"]] = Line2D([], [], **grey | look)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=2)
    return figure
