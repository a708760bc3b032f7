"""95% confidence intervals that stay honest when events are few or absent."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. The value is NaN where the data leave it undefined."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return " ".join(self.texts())

    def columns(self, name: str) -> dict[str, float]:
        """The estimate as three cells of a table."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def texts(self) -> tuple[str, str]:
        """The value and the interval, to three digits or as many more as tell its ends apart."""
        apart = (n for n in range(3, 7) if f"{self.low:.{n}g}" != f"{self.high:.{n}g}")
        digits = next(apart, 3)
        value, low, high = (float(f"{x:.{digits}g}") for x in (self.value, self.low, self.high))
        return f"{value:g}", f"[{low:g}, {high:g}]"  # 1080, where .3g would give 1.08e+03


def proportion(events: int, trials: int) -> Estimate:
    """The Clopper–Pearson interval for a count of events in independent trials.

    >>> print(proportion(0, 13_000))
    0 [0, 0.000284]
    """
    if not (0 <= events <= trials < math.inf and events % 1 == trials % 1 == 0):
        raise ValueError(f"need whole numbers 0 <= events <= trials, got {events} and {trials}")
    low = special.betaincinv(events, trials - events + 1, TAIL) if events else 0.0
    high = special.betaincinv(events + 1, trials - events, 1 - TAIL) if events < trials else 1.0
    return Estimate(float(events / trials) if trials else math.nan, float(low), float(high))


def mean_interval(values: ArrayLike) -> Estimate:
    """Student's interval for the mean of independent values, such as retrainings.

    One value says nothing about the spread, so its interval is unbounded.

    >>> print(mean_interval([1.0, 2.0, 3.0]))
    2 [-0.484, 4.48]
    """
    sample = np.asarray(values, dtype=float)
    if sample.ndim != 1 or not sample.size or not np.isfinite(sample).all():
        raise ValueError(f"values must be one or more finite numbers, got {values!r}")
    mean, count = float(sample.mean()), len(sample)
    if count == 1:
        return Estimate(mean, -math.inf, math.inf)
    margin = float(special.stdtrit(count - 1, 1 - TAIL) * sample.std(ddof=1) / math.sqrt(count))
    return Estimate(mean, mean - margin, mean + margin)


def mean_rate(values: ArrayLike, unseen: float = 0.0) -> Estimate:
    """The mean of retrainings' probabilities, allowing for one more event of size ``unseen``.

    They are skewed, so Student's symmetric interval would often reach below zero.
    """
    sums = leave_one_out(np.column_stack([values, np.ones(np.size(values))]))
    with np.errstate(invalid="ignore"):  # one value alone has no spread
        return jackknife(sums[:, 0] / sums[:, 1], unseen)


def leave_one_out(sums: NDArray) -> NDArray:
    """From sums by group [G, ...] to [1 + G, ...]: the total, then the total less each group."""
    total = sums.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - sums])


def jackknife_variance(replicates: NDArray) -> float:
    """The variance of a statistic, from its values on the rows of :func:`leave_one_out`."""
    spread = replicates[1:] - replicates[1:].mean()
    return float(spread @ spread) * (1 - 1 / len(spread))


def jackknife(replicates: NDArray, unseen: float) -> Estimate:
    """An interval for a probability computed from G independent groups of dependent data.

    The jackknife gives the variance, widened by Student's t with G − 1 degrees of freedom. The
    ends are gamma quantiles, which follow the skew of a small count. The upper end allows for one
    event more than was seen (Fay and Feuer's construction), so no events still give a bound.

    Args:
        replicates: The statistic on each row of :func:`leave_one_out`, [1 + G].
        unseen: How far one more event would move the statistic.
    """
    value, groups = float(replicates[0]), len(replicates) - 1
    variance = jackknife_variance(replicates)
    if groups < 2 or math.isnan(variance):
        return Estimate(value, 0.0, 1.0)
    value = min(max(value, 0.0), 1.0)
    widening = (special.stdtrit(groups - 1, TAIL) / special.ndtri(TAIL)) ** 2
    variance, unseen = variance * widening, unseen * widening
    rare = min(value, 1 - value)  # near 1, the rare event is the complement
    low = min(_gamma_quantile(rare, variance, TAIL), rare)
    high = min(max(_gamma_quantile(rare + unseen, variance + unseen**2, 1 - TAIL), rare), 1.0)
    return Estimate(value, low, high) if value <= 0.5 else Estimate(value, 1 - high, 1 - low)


def _gamma_quantile(mean: float, variance: float, level: float) -> float:
    if mean**2 == 0 or variance == 0:
        return float(mean)
    return float(special.gammaincinv(mean**2 / variance, level) * variance / mean)
