import json
import subprocess
import sys

import pytest

import outage_tutorial as ot
from outage_tutorial.cli import main

SMALL = ["run", "--history", "3", "--resources", "5", "--trials", "4000"]


def test_json_has_a_row_for_each_loss_and_retraining(capsys):
    main([*SMALL, "--loss", "outage", "bce", "--repeats", "2", "--seed", "4", "--json"])
    output, log = capsys.readouterr()
    rows = json.loads(output)
    assert not log
    assert [(row["loss"], row["repeat"], row["seed"]) for row in rows] == [
        (loss, repeat, 4 + repeat) for loss in ("outage", "bce") for repeat in (0, 1)
    ]
    limit = ot.limits(ot.System(ot.PhaseWalkChannel(), 5)).single_threshold
    for row in rows:
        assert 0.8 * limit < row["theory"] < row["p1"] / 3
        assert row["simulated"] == pytest.approx(row["theory"], abs=0.015)


def test_the_table_ends_with_the_mean_of_the_retrainings(capsys):
    main([*SMALL, "--repeats", "2"])
    first, second, mean = (line.split() for line in capsys.readouterr().out.splitlines()[-3:])
    assert mean[:2] == ["outage", "mean"]
    assert float(mean[2]) == pytest.approx((float(first[2]) + float(second[2])) / 2, rel=0.01)


def test_a_failed_training_is_pointed_out(capsys, monkeypatch):
    def reject_all(system, loss, seeds):
        return [lambda magnitudes: 0 * magnitudes[:, 0] + 1]

    monkeypatch.setattr("outage_tutorial.learning.training.train_many", reject_all)
    main(SMALL)
    assert "Training failed for outage, seed 0: it accepts 0%" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("option", "value"),
    [("--resources", "0"), ("--rate", "nan"), ("--trials", "x"), ("--loss", "hinges")],
)
def test_bad_input_exits_2_with_one_line_that_shows_it(option, value, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", option, value])
    (line,) = capsys.readouterr().err.splitlines()
    assert value in line


def test_everything_but_learning_starts_without_keras():
    script = """
import sys, outage_tutorial.cli, outage_tutorial as ot
assert "numpy" not in sys.modules
system = ot.System(ot.PhaseWalkChannel())
ot.evaluate(ot.last_sample, system, trials=10), ot.limits(system), ot.plot_results("fig7")
ot.water_filling()
print("keras" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
