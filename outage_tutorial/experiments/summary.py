"""From one row for each retraining to one for each point of a figure."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from ..intervals import Estimate, mean_rate, proportion
from .results import load_results

SETTINGS = ("resources", "rate_threshold", "snr_db", "horizon", "loss", "case", "q_th")
ENOUGH_OUTAGES = 10


def summarise(table: pd.DataFrame, by: Sequence[str] = SETTINGS) -> pd.DataFrame:
    """Average a table of Figures 5 to 10 over its retrainings, with 95% intervals.

    ``simulated`` and ``theory`` are the two means, each with ``_low`` and ``_high`` columns.
    ``outage`` is the one to draw, and ``basis`` says which it is: the ``"simulation"`` if that saw
    at least ten outages, else the ``"theorem"``. If no accepted window was in outage either, it
    is only an upper ``"bound"``. One failed retraining can decide a mean, so ``median`` gives the
    smoothed estimate for the typical one.

    Example:
        >>> points = summarise(load_results("fig10"))
        >>> len(points), bool((points.outage_low <= points.outage).all())
        (20, True)
    """
    columns = {str(name): column.to_numpy() for name, column in table.items()}
    rows = []
    # Plain arrays, because pandas takes far longer to slice a small group than to sum it.
    for index in sorted(table.groupby(list(by)).indices.values(), key=lambda index: index[0]):
        runs = SimpleNamespace(**{name: column[index] for name, column in columns.items()})
        rows.append({name: getattr(runs, name)[0] for name in by} | _summarise_point(runs))
    return pd.DataFrame(rows)


def mean_over_seeds(table: pd.DataFrame, by: Sequence[str], column: str) -> pd.DataFrame:
    """The mean of a positive column at each setting, as ``value`` with ``low`` and ``high``."""
    rows = []
    for key, values in table.groupby(list(by), sort=False, dropna=False)[column]:
        scale = 10 * values.max() or 1.0  # the interval is made for probabilities
        mean = {name: scale * x for name, x in vars(mean_rate(values / scale, unseen=0)).items()}
        rows.append(dict(zip(by, key, strict=True)) | mean)
    return pd.DataFrame(rows)


def gains(table: pd.DataFrame, rival: str = "bce") -> pd.DataFrame:
    """How many times lower the outage loss's outage is than a rival's, at each point of a table.

    ``means`` and ``medians`` hold Estimates of the ratio, from the smoothed outages. Their 95%
    intervals come from resampling the retrainings in pairs, so they cannot allow for a failure that
    no retraining met. ``wins`` counts the retrainings in which the outage loss did better.

    Example:
        >>> gains(load_results("fig7")).medians[0.25, 0.5].low > 10
        True
    """
    varied = [name for name in SETTINGS if name != "loss" and table[name].nunique() > 1]
    outages = table.set_index([*varied, "seed", "loss"]).smoothed.unstack()

    def compare(runs: pd.DataFrame) -> pd.Series:
        pairs = runs[[rival, "outage"]].to_numpy()
        resampled = np.random.default_rng(0).choice(pairs, (4000, len(pairs)))
        row: dict[str, Any] = {}
        for name, centre in (("means", np.mean), ("medians", np.median)):
            value, spread = (np.divide(*centre(x, axis=-2).T) for x in (pairs, resampled))
            row[name] = Estimate(float(value), *np.quantile(spread, [0.025, 0.975]).tolist())
        return pd.Series(row | {"wins": int((runs.outage < runs[rival]).sum())})

    return outages.groupby(varied).apply(compare)


def failed(table: pd.DataFrame) -> pd.Series:
    """For each row, whether its outage is nearer to no prediction than to the Case 1 limit."""
    limit = table.merge(load_results("limits"), how="left").single_threshold.to_numpy()
    p1 = (table.fn + table.tp) / (table.trials * table.resources)
    return table.theory > (p1 + limit) / 2


def agrees(fresh: ArrayLike, stored: ArrayLike, level: float = 0.999) -> bool:
    """Whether fresh retrainings could come from the same recipe as the stored ones.

    Training differs between processors, so equal seeds do not promise equal numbers. This is
    Student's two-sample test on the logarithms, with the spread of the stored values.

    Example:
        >>> stored = [0.037, 0.040, 0.036, 0.039, 0.041, 0.038]
        >>> agrees(0.042, stored), agrees(0.08, stored)
        (True, False)
    """
    new, old = np.log(np.atleast_1d(fresh)), np.log(stored)
    error = old.std(ddof=1) * np.sqrt(1 / new.size + 1 / old.size)
    return bool(
        abs(new.mean() - old.mean()) <= special.stdtrit(old.size - 1, 0.5 + level / 2) * error
    )


def _summarise_point(runs: SimpleNamespace) -> dict:
    outages, trials = int(runs.outages.sum()), int(runs.trials.sum())
    accepted, windows = runs.tn + runs.fn, runs.tn + runs.fn + runs.tp + runs.fp
    pooled = proportion(outages, trials)
    if len(runs.trials) > 1:
        simulated = mean_rate(runs.outages / runs.trials, unseen=1 / trials)
        theory = mean_rate(runs.theory, unseen=1 / max(accepted.sum(), trials))
    else:  # one retraining has no spread, only the uncertainty of its test
        simulated, theory = pooled, Estimate(*runs.theory, *runs.theory_low, *runs.theory_high)
    if outages >= ENOUGH_OUTAGES:
        basis, outage = "simulation", simulated
    elif outages or runs.fn.any():
        basis, outage = "theorem", theory
    else:
        basis, outage = "bound", Estimate(pooled.high, 0.0, pooled.high)
    row = {"outages": outages, "trials": trials, "basis": basis}
    for name, estimate in {"outage": outage, "simulated": simulated, "theory": theory}.items():
        row |= estimate.columns(name)
    return row | {
        "median": np.median(runs.smoothed),
        "p1": (runs.fn + runs.tp).sum() / windows.sum(),
        "acceptance": accepted.sum() / windows.sum(),
        "scanned": runs.scanned.mean(),
    }
