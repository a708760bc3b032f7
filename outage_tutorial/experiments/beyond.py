"""Experiments past the paper: reaching the limit, what each step buys, and channels with memory."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from ..bounds import limits
from ..channels import ClarkeChannel, PhaseWalkChannel
from ..evaluation import evaluate, sweep_thresholds
from ..scoring import Scorer, last_sample
from ..system import System
from ..thresholds import choose_threshold
from ..windows import Cached, Source, gather
from .figures import FIGURES, Point, result_columns
from .jobs import Experiment, Job, draw
from .workers import Row

TEST_WINDOWS = 400_000
# Figure 7 without γ = 0.1, whose limit is too rare for a few million labels to locate.
FIGURE_7 = [point.system() for point in FIGURES["fig7"].points() if point.rate_threshold > 0.1]
HELD_OUT = [
    System(PhaseWalkChannel(snr_db=12.0), resources=6, rate_threshold=2.5, history=60, horizon=20),
    System(PhaseWalkChannel(-4.0, zeta=0.25), resources=3, rate_threshold=0.1, history=40),
    System(PhaseWalkChannel(3.0, zeta=0.05), resources=14, rate_threshold=1.2, history=50),
]
ABLATION = Point(resources=10, rate_threshold=0.25).system()
LARGE_BATCHES = {"epochs": 20, "steps_per_epoch": 50, "batch_size": 120}
CLARKE = [
    System(ClarkeChannel(zeta=zeta), resources=8, history=history, estimation_noise_db=noise)
    for (zeta, history), noise in product(
        [(0.1, 30), (0.05, 30), (0.2, 30), (0.1, 3), (0.1, 10)], [None, -20.0]
    )
]


def reach_limit(system: System, seed: int) -> list[Row]:
    """Our recipe at its defaults, beside the single-threshold limit."""
    from ..learning.recipe import train_best

    predictor = train_best(system, seed)
    trials = TEST_WINDOWS // system.resources
    result = evaluate(predictor, system, trials=trials, seed=seed, smooth=True)
    row: Row = {"held_out": system in HELD_OUT, "memory": predictor.memory}
    row["limit"] = limits(system).single_threshold
    return [_settings(system, seed) | row | result_columns(result)]


def ablate(seed: int) -> list[Row]:
    """Each way to train on the whole history, at q = 0.5 and at a threshold tuned on validation."""
    from ..learning.recipe import fit_probability
    from ..learning.training import train

    source = Cached(ABLATION)
    recipes: dict[tuple[str, str], Callable] = {
        **{(loss, "table2"): partial(train, source, loss, seed) for loss in ("outage", "bce")},
        **{
            (loss, "batch"): partial(train, source, loss, seed, **LARGE_BATCHES)
            for loss in ("outage", "scan", "bce")
        },
        ("bce", "schedule"): partial(fit_probability, source, source.history, seed, 1000),
    }
    rows = []
    for (loss, training), fit in recipes.items():
        predictor = fit()
        thresholds = [0.5, choose_threshold(predictor, source, 30_000, seed)]
        results = sweep_thresholds(predictor, source, thresholds, 1, 15_000, seed, smooth=True)
        for tuned, result in zip((False, True), results, strict=True):
            step = {"loss": loss, "training": training, "tuned": tuned}
            rows.append(_settings(ABLATION, seed) | step | result_columns(result))
    return rows


def compare_rules(system: System, seed: int) -> list[Row]:
    """The last sample, a linear predictor and the LSTM, each at its own validated threshold."""
    from ..learning.recipe import train_best

    source, trials = Cached(system), TEST_WINDOWS // system.resources
    rules = {"last_sample": last_sample, "linear": fit_linear(system, seed)}
    rows = []
    for name, rule in (rules | {"best": train_best(system, seed)}).items():
        q_th = getattr(rule, "q_th", None) or choose_threshold(rule, source, trials, seed)
        result = evaluate(rule, source, q_th, trials=trials, seed=seed)
        row = {"rule": name, "memory": getattr(rule, "memory", None)}
        rows.append(_settings(system, seed) | row | result_columns(result))
    return rows


def fit_linear(source: Source, seed: int, windows: int = 100_000) -> Scorer:
    """Logistic regression of the label on the past powers |h|², by Newton's method."""

    def features(magnitudes: Any) -> Any:
        powers = np.reshape(magnitudes, (-1, source.history)).astype(float) ** 2
        return np.column_stack([powers, np.ones(len(powers))])

    data = gather(source, "training", windows // source.resources, seed)
    x, labels = features(data.magnitudes), data.labels.ravel()
    weights = np.zeros(x.shape[1])
    for _ in range(25):
        chance = special.expit(x @ weights)
        curvature = (x.T * (chance * (1 - chance))) @ x
        # Smooth fading makes the powers almost collinear, so a plain solve would be singular.
        weights += np.linalg.lstsq(curvature, x.T @ (labels - chance))[0]
    return lambda magnitudes: special.expit(features(magnitudes) @ weights)


def _settings(system: System, seed: int) -> Row:
    settings = asdict(system)
    return settings.pop("channel") | settings | {"seed": seed}


def _seeds(repeats: int, tenths: int) -> range:
    """The dearer experiments take only the first part of the seeds."""
    return range(-(-repeats * tenths // 10))


def _best_jobs(repeats: int, stack_sizes: dict[int, int]) -> list[Job]:
    runs = [*product(FIGURE_7, range(repeats)), *product(HELD_OUT, _seeds(repeats, 3))]
    return [Job(reach_limit, run) for run in runs]


def _ablation_jobs(repeats: int, stack_sizes: dict[int, int]) -> list[Job]:
    return [Job(ablate, (seed,)) for seed in _seeds(repeats, 5)]


def _memory_jobs(repeats: int, stack_sizes: dict[int, int]) -> list[Job]:
    return [Job(compare_rules, run) for run in product(CLARKE, _seeds(repeats, 3))]


EXPERIMENTS = [
    Experiment(name, jobs, partial(draw, "beyond_plots", name))
    for name, jobs in {
        "best": _best_jobs,
        "ablation": _ablation_jobs,
        "memory": _memory_jobs,
    }.items()
]
