"""The paper's Figures 4 to 10: their grids, as data, and the jobs that compute them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from itertools import groupby, product
from typing import Any, NamedTuple

from ..bounds import limits
from ..channels import PhaseWalkChannel
from ..evaluation import sweep_thresholds
from ..system import System
from ..windows import Cached
from .jobs import Experiment, Job, draw
from .workers import Row

TRIALS = 13_000
SEED_BLOCK = 10
# Scores pile up near 0 and 1, so the grid is logarithmic at both ends.
_END = (0.0, 1e-6, 1e-5, 1e-4, 3e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.03, 0.05, 0.07)
THRESHOLDS = (*_END, *(i / 20 for i in range(2, 19)), *(round(1 - q, 6) for q in _END[::-1]))


class Point(NamedTuple):
    """The settings that the figures vary. The others keep the paper's values, our defaults."""

    resources: int
    rate_threshold: float
    snr_db: float = 0.0
    horizon: int = 10

    def system(self) -> System:
        """The system at this point."""
        channel = PhaseWalkChannel(snr_db=self.snr_db)
        return System(channel, self.resources, self.rate_threshold, horizon=self.horizon)


Member = tuple[Point, str, int]  # a predictor: its system, loss and seed


@dataclass(frozen=True)
class Grid:
    """A figure: every combination of these values. With no thresholds it shows loss curves."""

    losses: tuple[str, ...]
    resources: tuple[int, ...]
    rates: tuple[float, ...]
    snrs_db: tuple[float, ...] = (0.0,)
    horizons: tuple[int, ...] = (10,)
    thresholds: tuple[float, ...] = THRESHOLDS
    cases: tuple[int, ...] = (1,)

    def points(self) -> list[Point]:
        """The systems."""
        return [Point(*p) for p in product(self.resources, self.rates, self.snrs_db, self.horizons)]

    def jobs(self, repeats: int, stack_sizes: dict[int, int]) -> list[Job]:
        """A job for each stack that holds one of this figure's predictors."""
        wanted = set(product(self.points(), self.losses, range(repeats)))
        jobs = []
        for stack in filter(wanted.intersection, _stacks(repeats, stack_sizes)):
            draws = frozenset((point, seed) for point, _, seed in stack)
            jobs.append(
                Job(retrain, (stack, min(repeats, 1 + max(seed for _, seed in draws))), group=draws)
            )
        return jobs

    def keep(self, row: Row) -> bool:
        """Whether this figure shows a row of its jobs."""
        point = Point(*(row[name] for name in Point._fields))
        if point not in self.points() or row["loss"] not in self.losses:
            return False
        if "epoch" in row:
            return not self.thresholds
        return row["q_th"] in self.thresholds and row["case"] in self.cases


LOSSES = ("outage", "bce", "mse", "mae")
_TWO, _THREE, _FOUR = LOSSES[:2], LOSSES[:3], LOSSES
_SNRS_DB = (-5.0, 0.0, 5.0, 10.0, 15.0, 20.0)
FIGURES = {
    "fig4": Grid(_TWO, (10,), (0.5,), thresholds=()),
    "fig5": Grid(_TWO, (4, 10), (0.5, 1.0)),
    "fig6": Grid(_TWO, (10,), (0.5,)),
    "fig7": Grid(_FOUR, (10,), (0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0), thresholds=(0.1, 0.5)),
    "fig8": Grid(_THREE, (4,), (1.5, 2.0), _SNRS_DB, thresholds=(0.5,), cases=(1, 2)),
    "fig9": Grid(_THREE, (8,), (2.0,), _SNRS_DB, thresholds=(0.5,), cases=(1, 2)),
    "fig10": Grid(_FOUR, (6,), (0.575,), horizons=(5, 10, 20, 30, 40), thresholds=(0.1,)),
}


def _stacks(repeats: int, sizes: dict[int, int]) -> Iterator[tuple[Member, ...]]:
    """The predictors of all figures, in stacks that train at once and so must share R.

    Rounding depends on a stack's size, and training amplifies it. So the stacks are fixed: a
    predictor has the same companions whichever figures and however many retrainings are asked for.
    """
    pairs = sorted({pair for g in FIGURES.values() for pair in product(g.points(), g.losses)})
    for first in range(0, repeats, SEED_BLOCK):
        for resources, alike in groupby(pairs, key=lambda pair: pair[0].resources):
            members = [(*pair, seed) for pair in alike for seed in range(first, first + SEED_BLOCK)]
            size = sizes[resources]
            yield from (tuple(members[i : i + size]) for i in range(0, len(members), size))


@lru_cache(maxsize=1)
def _sources(draws: frozenset[tuple[Point, int]]) -> dict[Point, Cached]:
    """Holds the latest stack's windows, which its other losses are about to ask for."""
    return {point: Cached(point.system()) for point, _ in draws}


def retrain(stack: Sequence[Member], repeats: int) -> list[Row]:
    """Train a stack by Table 2, and score its seeds below ``repeats`` once for every figure."""
    from ..learning.training import Schedule, train_stack

    sources = _sources(frozenset((point, seed) for point, _, seed in stack))
    curves = any(point in sources for point in FIGURES["fig4"].points())
    members = [(sources[point], loss, seed) for point, loss, seed in stack]
    predictors = train_stack(members, Schedule(curves=curves))
    rows = []
    for (point, loss, seed), predictor in zip(stack, predictors, strict=True):
        if seed >= repeats:
            continue
        settings = {**point._asdict(), "loss": loss, "seed": seed}
        results = sweep_thresholds(
            predictor, sources[point], THRESHOLDS, (1, 2), TRIALS, seed, smooth=True
        )
        rows += [settings | result_columns(result) for result in results]
        if curves:
            epochs = zip(predictor.curves["training"], predictor.curves["validation"], strict=True)
            for epoch, (training, validation) in enumerate(epochs, start=1):
                rows += [settings | dict(epoch=epoch, training=training, validation=validation)]
    return rows


def result_columns(result: Any) -> Row:
    """An evaluator's result as the columns of a table."""
    row = {name: getattr(result, name) for name in ("case", "q_th", "trials", "outages")}
    row |= {name: getattr(result.counts, name) for name in ("tn", "fn", "tp", "fp")}
    row |= result.theory.columns("theory")
    row |= {"smoothed": result.smoothed.value} if result.smoothed else {}
    return row | {"scanned": result.scanned.value}


def limits_at(point: Point) -> list[Row]:
    """What no predictor can beat at this point."""
    return [point._asdict() | asdict(limits(point.system()))]


def _limit_jobs(repeats: int, stack_sizes: dict[int, int]) -> list[Job]:
    points = {point for grid in FIGURES.values() for point in grid.points()}
    return [Job(limits_at, (point,)) for point in sorted(points)]


EXPERIMENTS = [
    *(
        Experiment(name, g.jobs, partial(draw, "plots", name), g.keep)
        for name, g in FIGURES.items()
    ),
    Experiment("limits", _limit_jobs),
]
