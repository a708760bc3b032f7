"""Our speed as ratios to stock Keras and to NumPy, all in one run on one core.

Run ``python benchmarks/speed.py``. It rewrites speed.json for the book's speed page, and exits 1
if a target is missed. Times are CPU seconds, which on an idle core are wall seconds.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import outage_tutorial as ot
from outage_tutorial.experiments.workers import describe_worker, processor
from outage_tutorial.windows import Cached

HERE = Path(__file__).parent
TARGETS = {"against stock": 3, "against defaults": 10, "whole command": 2.5}
DEFAULTS_SHARE = 1 / 20  # Keras's defaults are timed on this share of one retraining


def seconds(function, *args, **options):
    start = time.process_time()
    function(*args, **options)
    return time.process_time() - start


def command(*arguments):
    """The CPU seconds of a whole Python command, and the JSON that it prints."""
    start = sum(os.times()[2:4])
    output = subprocess.check_output([sys.executable, *map(str, arguments)])
    return sum(os.times()[2:4]) - start, json.loads(output)


def ours(system, repeats):
    """Training and scoring, with the windows drawn and the code compiled beforehand."""
    source, seeds = Cached(system), range(repeats)
    for seed in seeds:
        source.windows("training", 4500, seed)
    ot.train_many(source, seeds=seeds, epochs=1)[0](np.ones((1, system.history)))
    start = time.process_time()
    predictors = ot.train_many(source, seeds=seeds)
    training, scoring = time.process_time() - start, 0.0
    for seed, predictor in enumerate(predictors):
        windows = ot.gather(system, "test", 13_000, seed).magnitudes
        scoring += seconds(predictor, windows.reshape(-1, system.history))
    return training + scoring


def keras_defaults(system):
    """One retraining, scaled up from the slope between two short ones, after a warm-up."""
    from stock import STEPS, TRIALS, Stock

    stock = Stock(system, tuned=False)
    steps, trials = int(STEPS * DEFAULTS_SHARE), int(TRIALS * DEFAULTS_SHARE)
    _, short, long = (
        stock.train(0, 32 + extra * steps) + stock.score(0, 32 + extra * trials)
        for extra in (0, 0, 1)
    )
    return (long - short) / DEFAULTS_SHARE


def retraining(resources, repeats):
    system = ot.System(ot.PhaseWalkChannel(), resources)
    stock_command, stock_runs = command(HERE / "stock.py", resources, repeats)
    script = Path(sys.executable).with_name("outage-tutorial")
    our_command, _ = command(
        script, "run", "--resources", resources, "--repeats", repeats, "--json"
    )
    times = {
        "ours": ours(system, repeats),
        "stock": repeats * np.sum(stock_runs[1:], axis=1).mean(),  # the first one also compiles
        "defaults": repeats * keras_defaults(system),
        "our command": our_command,
        "stock command": stock_command,
    }
    ratios = {
        "against stock": times["stock"] / times["ours"],
        "against defaults": times["defaults"] / times["ours"],
        "whole command": stock_command / our_command,
    }
    return {"resources": resources, "seconds": times, "ratios": ratios}


def phase_walk(count, length):
    """Our time over NumPy's for as many complex Gaussians, each the best of five."""
    rng, channel = np.random.default_rng(0), ot.PhaseWalkChannel()
    walk = min(seconds(channel.sample, count, length, seed) for seed in range(5))
    numpy = min(seconds(rng.standard_normal, (count, length, 2)) for _ in range(5))
    return {"count": count, "length": length, "ratio": walk / numpy}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resources", type=int, nargs="+", default=[4, 10])
    parser.add_argument("--repeats", type=int, default=10)
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    report = describe_worker() | {"processor": processor(), "repeats": args.repeats}
    report["phase_walk"] = [
        phase_walk(*size) for size in ((1000, 110), (50_000, 110), (1024, 5000))
    ]
    report["retraining"] = [retraining(count, args.repeats) for count in args.resources]
    (HERE / "speed.json").write_text(json.dumps(report, indent=1) + "\n")

    lines = [
        (f"R = {row['resources']}, {name}: {ratio:.2f}× faster", ratio >= TARGETS[name])
        for row in report["retraining"]
        for name, ratio in row["ratios"].items()
    ] + [
        (
            "phase walk {count} × {length}: {ratio:.2f}× NumPy's time".format(**row),
            row["ratio"] <= 2,
        )
        for row in report["phase_walk"]
    ]
    for text, met in lines:
        print(text, "" if met else "MISSED")
    sys.exit(not all(met for _, met in lines))


if __name__ == "__main__":
    main()
