"""The stored timings cover the whole interface. Nothing here is timed."""

import json
from pathlib import Path

import outage_tutorial as ot
from outage_tutorial.cli import COMMANDS

TIMINGS = Path(__file__).parents[1] / "benchmarks" / "interfaces.json"


def test_every_public_name_and_command_has_been_timed():
    rows = json.loads(TIMINGS.read_text())["rows"]
    timed = {name.split(".")[0] for row in rows for name in row["name"].split(", ")}
    assert not {*ot.__all__, *(f"outage-tutorial {name}" for name in COMMANDS)} - timed
