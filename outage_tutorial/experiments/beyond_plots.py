"""The pictures of the experiments past the paper."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from ..bounds import limits
from ..style import line
from .beyond import ABLATION
from .summary import mean_over_seeds

TRAININGS = {"table2": "batch 10", "batch": "batch 120", "schedule": "batch 128, schedule"}
LOSSES = {"outage": "Outage loss", "scan": "Unbiased loss", "bce": "BCE"}


def best(table: pd.DataFrame) -> Figure:
    """Each seed's outage over the single-threshold limit, on Figure 7's grid and off it."""
    table = table.assign(ratio=table.smoothed / table.limit)
    figure, axes = plt.subplots(1, 2, sharey=True, width_ratios=(2, 1), figsize=(6, 3.6))
    panels = [(False, "rate_threshold", "γ (bit/s/Hz), R = 10"), (True, "resources", "R")]
    for ax, (held_out, x, label) in zip(axes, panels, strict=True):
        runs = table[table.held_out == held_out].sort_values(x).astype({x: str})
        means = mean_over_seeds(runs, [x], "ratio")
        ax.plot(runs[x], runs.ratio, ".", color="0.65", label="One seed")
        ax.errorbar(means[x], means.value, _bars(means), linestyle="", **line("best"))
        ax.axhline(1, linestyle="--", linewidth=1.2, **line("limit"))
        ax.set(xlabel=label, title="Other settings" if held_out else "Figure 7's settings")
        ax.margins(x=0.15)
    axes[0].set_ylabel("outage / limit")
    axes[0].legend()
    return figure


def ablation(table: pd.DataFrame) -> Figure:
    """The outage of each way to train, before and after its threshold is tuned."""
    figure, ax = plt.subplots(figsize=(6, 4.2))
    names = table.loss.map(LOSSES) + ",\n" + table.training.map(TRAININGS)
    for tuned, runs in table.assign(name=names).groupby("tuned"):
        means = mean_over_seeds(runs, ["name"], "smoothed")
        marker, colour = ("o", "#332288") if tuned else ("s", "0.45")
        label = "Tuned threshold" if tuned else "q = 0.5"
        rows = means.index + (0.12 if tuned else -0.12)  # apart, so that neither hides the other
        ax.errorbar(means.value, rows, xerr=_bars(means), label=label, fmt=marker, c=colour)
    ax.set_yticks(means.index, means.name)
    ax.axvline(limits(ABLATION).single_threshold, linestyle="--", linewidth=1.2, **line("limit"))
    ax.set(xscale="log", xlabel="outage probability")
    ax.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def memory(table: pd.DataFrame) -> Figure:
    """Three rules on the Clarke channel, against ζ and against the history, by noise level."""
    figure, axes = plt.subplots(2, 2, sharex="col", sharey=True, figsize=(6, 6))
    slices = [("zeta", "ζ (k = 30)", "history == 30"), ("history", "k (ζ = 0.1)", "zeta == 0.1")]
    for row, (noise, runs) in zip(
        axes, table.groupby(table.estimation_noise_db.notna()), strict=True
    ):
        title = f"Noise at {runs.estimation_noise_db.max():g} dB" if noise else "No noise"
        for ax, (x, label, query) in zip(row, slices, strict=True):
            for rule, part in runs.query(query).sort_values(x).groupby("rule", sort=False):
                means = mean_over_seeds(part, [x], "theory")
                look = line(str(rule)) | ({"label": "LSTM"} if rule == "best" else {})
                ax.errorbar(means[x], means.value, _bars(means), **look)
            ax.set(xscale="log", yscale="log", title=title, xlabel=label if noise else "")
            ax.set_xticks(means[x], [f"{value:g}" for value in means[x]])
            ax.set_xticks([], minor=True)
        row[0].set_ylabel("outage probability")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _bars(means: pd.DataFrame) -> list[pd.Series]:
    return [means.value - means.low, means.high - means.value]
