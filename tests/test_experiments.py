"""The figures' grids, the files that ``reproduce`` leaves, and the summaries drawn from them."""

import subprocess
import sys
from dataclasses import astuple, replace
from functools import partial

import cheap_jobs
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import outage_tutorial as ot
from outage_tutorial import cli, experiments
from outage_tutorial.experiments import results, sweep
from outage_tutorial.experiments.figures import FIGURES, THRESHOLDS, Point
from outage_tutorial.experiments.summary import failed, gains
from outage_tutorial.experiments.workers import BATCH_SIZES


def plot_values(table):
    figure, ax = plt.subplots()
    ax.plot(table.value)
    return figure


@pytest.fixture
def toys(tmp_path, monkeypatch):
    """Replace the registry with two cheap experiments."""
    known = {
        "a": replace(cheap_jobs.experiment("a", range(2), tmp_path), plot=plot_values),
        "b": cheap_jobs.experiment("b", [2], tmp_path),
    }
    for module in (experiments, results):
        monkeypatch.setattr(module, "registry", lambda: known)
    monkeypatch.setattr(sweep, "run", partial(sweep.run, describe=cheap_jobs.describe))
    return known


@pytest.mark.parametrize("stack_size", [1, 2, 4, 120])
def test_the_figures_share_1060_predictors(stack_size):
    sizes = dict.fromkeys(BATCH_SIZES, stack_size)
    jobs = {job for grid in FIGURES.values() for job in grid.jobs(10, sizes)}
    scored = [member for job in jobs for member in job.arguments[0] if member[2] < job.arguments[1]]
    assert len(scored) == len(set(scored)) == 1060
    assert all(len({point.resources for point, _, _ in job.arguments[0]}) == 1 for job in jobs)


@pytest.mark.parametrize("stack_size", [2, 4, 120])
def test_stacks_do_not_depend_on_the_figures_or_retrainings_asked_for(stack_size):
    sizes = dict.fromkeys(BATCH_SIZES, stack_size)
    few = {job.arguments[0] for job in FIGURES["fig6"].jobs(3, sizes)}
    many = {job.arguments[0] for job in FIGURES["fig7"].jobs(12, sizes)}
    assert few and few < many


def test_every_figure_finds_its_thresholds_in_the_shared_sweep():
    assert all(set(grid.thresholds) <= set(THRESHOLDS) for grid in FIGURES.values())


def test_the_command_leaves_tables_provenance_and_pictures(toys, tmp_path, capsys):
    out = tmp_path / "new" / "out"
    cli.main(["reproduce", "all", "a", "--out", str(out)])
    assert capsys.readouterr().out.split() == [str(out / "a.csv"), str(out / "b.csv")]
    names = {path.name for path in out.iterdir() if path.is_file()}
    assert names == {"a.csv", "a.json", "a.png", "b.csv", "b.json"}
    table = ot.load_results("a", out)
    assert table.seed.tolist() == [0, 1] and table.attrs["device"] == "python on CPU"
    assert (out / "a.png").read_bytes().startswith(b"\x89PNG")
    cli.main(["reproduce", "all", "--out", str(out)])  # equal files are not in the way
    assert len(cheap_jobs.calls(tmp_path)) == 3


@pytest.mark.parametrize("file", ["a.csv", "a.json", "a.png"])
def test_a_users_file_is_replaced_only_when_asked(toys, tmp_path, file):
    (tmp_path / file).write_text("mine")
    with pytest.raises(FileExistsError, match=f"{file}.*--overwrite"):
        ot.reproduce("all", tmp_path)
    assert (tmp_path / file).read_text() == "mine" and (tmp_path / "b.csv").exists()
    ot.reproduce("all", tmp_path, overwrite=True)
    assert (tmp_path / file).read_bytes() != b"mine" and len(cheap_jobs.calls(tmp_path)) == 3


def test_a_failing_plot_costs_no_table(toys, tmp_path):
    toys["a"] = replace(toys["a"], plot=lambda table: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ot.reproduce("all", tmp_path)
    assert len(ot.load_results("a", tmp_path)) == 2 and len(ot.load_results("b", tmp_path)) == 1


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["fig11"], "fig11"), (["--repeats", "0"], "repeats"), (["--workers", "-1"], "workers")],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(tmp_path, capsys, arguments, named):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["reproduce", *arguments, "--out", str(tmp_path / "out")])
    (message,) = capsys.readouterr().err.splitlines()
    assert named in message and not (tmp_path / "out").exists()


@pytest.mark.parametrize("text", ["format,seed\n2,0\n", "seed\n0\n"])
def test_a_table_of_another_format_is_refused(tmp_path, text):
    (tmp_path / "fig7.csv").write_text(text)
    with pytest.raises(ValueError, match="format 1"):
        ot.load_results("fig7", tmp_path)


def retrainings(outages, fn, theory):
    counts = {"trials": 13_000, "tn": 90_000, "fn": fn, "tp": 1_000, "fp": 9_000, "scanned": 1.1}
    estimate = {"theory": theory, "smoothed": theory, "theory_low": 1e-9, "theory_high": 0.9}
    return pd.DataFrame({"loss": "bce", "outages": outages, **counts, **estimate})


def test_a_point_is_simulated_then_the_theorems_then_a_bound_as_outages_get_rarer():
    tables = [([4, 6], 50, 5e-4), ([0, 1], 5, 5e-5), ([0, 0], 0, 1e-20)]
    points = pd.concat(ot.summarise(retrainings(*table), by=["loss"]) for table in tables)
    assert points.basis.tolist() == ["simulation", "theorem", "bound"]
    assert points.outage.tolist() == pytest.approx([10 / 26_000, 5e-5, 1 - 0.025 ** (1 / 26_000)])


@pytest.mark.parametrize(("mean", "spread"), [(0.04, 0.1), (1e-3, 0.5), (5e-5, 0.5)])
def test_intervals_over_retrainings_cover_the_mean(mean, spread):
    rng = np.random.default_rng(0)
    rates = mean * rng.lognormal(-(spread**2) / 2, spread, 3000)
    table = retrainings(rng.binomial(13_000, rates), 50, rates).assign(point=np.arange(3000) // 10)
    points = ot.summarise(table, by=["point"])
    assert ((points.simulated_low <= mean) & (mean <= points.simulated_high)).mean() > 0.9
    assert (points.simulated_high / mean).median() < 3


def test_one_retraining_keeps_the_interval_of_its_own_test():
    point = ot.summarise(retrainings([130], 900, 0.01), by=["loss"]).iloc[0]
    assert point.outage_high == ot.intervals.proportion(130, 13_000).high
    assert (point.theory_low, point.theory_high) == (1e-9, 0.9)


def test_gains_pair_the_retrainings_and_show_what_one_failure_does():
    ours = np.array([0.3, *np.linspace(0.001, 0.002, 9)])
    theirs = 20 * np.array([0.0016, *ours[1:]])
    table = pd.DataFrame(
        {**Point(4, rate)._asdict(), "case": 1, "q_th": 0.5, "loss": loss, "seed": i, "smoothed": x}
        for rate, rivals in ((0.5, theirs), (1.0, 3 * ours))
        for loss, values in (("outage", ours), ("bce", rivals))
        for i, x in enumerate(values)
    )
    unlucky, steady = gains(table.sample(frac=1, random_state=0)).itertuples()
    assert astuple(steady.means) + astuple(steady.medians) == pytest.approx([3] * 6)
    assert unlucky.means.low < 1 < 10 < unlucky.medians.low and unlucky.wins == 9


def test_a_retraining_has_failed_if_it_is_nearer_to_no_prediction_than_to_the_limit():
    counts = {"trials": 1000, "fn": 0, "tp": 1352}  # P1 = 0.338, and the limit is 0.031
    table = pd.DataFrame({**Point(4, 0.5)._asdict(), **counts, "theory": [0.18, 0.19]}, [7, 3])
    assert failed(table).to_dict() == {7: False, 3: True}


def test_stored_figures_plot_without_keras():
    script = (
        "import sys, outage_tutorial as ot\n"
        f"for name in {list(FIGURES)}: assert ot.plot_results(name).axes[0].has_data()\n"
        "assert not {'keras', 'tensorflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", [*FIGURES, "best", "ablation", "memory"])
def test_nothing_is_cut_off_or_covered_in_matplotlibs_default_style(name):
    with plt.style.context("default"):
        figure = ot.plot_results(name)
        figure.draw_without_rendering()
    panels = [axes.get_tightbbox() for axes in figure.axes]
    boxes = panels + [legend.get_window_extent() for legend in figure.legends]
    page = figure.bbox.padded(1)
    plt.close(figure)
    for box in boxes:
        assert page.contains(*box.min) and page.contains(*box.max)
        assert box.count_overlaps(boxes) == 1
