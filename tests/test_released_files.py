"""Files that release 0.1.0 wrote still open, whole. Never rewrite those in released/."""

import csv
from pathlib import Path

import numpy as np
import pytest

import outage_tutorial as ot

RELEASED = Path(__file__).parent / "released"


def test_a_predictor_of_format_1_keeps_its_scores_and_settings():
    predictor = ot.load_predictor(RELEASED / "predictor_format1.keras")
    scores = predictor(np.linspace(0, 1.5, 15).reshape(3, 5))
    assert scores == pytest.approx([0.9473534, 0.4372108, 0.00364614], rel=1e-4)
    assert (predictor.history, predictor.memory, predictor.q_th) == (5, 5, [0.2, 0.3])
    assert predictor.curves == {
        "training": pytest.approx([0.5378699, 0.2986111]),
        "validation": pytest.approx([0.4018359, 0.1721207]),
    }


def test_a_table_of_format_1_keeps_every_cell_and_plots():
    table = ot.load_results("fig10", RELEASED)
    with (RELEASED / "fig10.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert ["format", *table] == list(rows[0])
    for name, column in table.items():
        cells = [row[name] for row in rows]
        assert column.tolist() == (cells if name == "loss" else pytest.approx([*map(float, cells)]))
    assert table.attrs["device"] == "tensorflow on CPU"
    assert len(ot.summarise(table)) == 4
    assert ot.plot_results("fig10", RELEASED).axes[0].lines
