"""Compare sensor readings in a warehouse with a workbook of ranges, and upload the anomalies."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import harness_search as hs

from . import storage, warehouse
from .grader import grade
from .reference import solve
from .world import BUCKET, COLUMNS, NOON, REPORT, Cloud, generate, write_workbook

FIELDS = ("hours", "minutes", "anomaly_rate", "machines", "sensors")
SETTINGS = [
    (4, 5, 0.10, 5, 4),
    (4, 5, 0.15, 8, 6),
    (4, 5, 0.20, 10, 6),
    (6, 5, 0.10, 10, 6),
    (6, 10, 0.15, 12, 6),
    (8, 10, 0.20, 15, 6),
    (12, 15, 0.10, 20, 6),
    (12, 15, 0.15, 25, 6),
    (24, 15, 0.20, 30, 6),
    (24, 30, 0.15, 40, 6),
]
WORKBOOK = "operating_ranges.xlsx"

INSTRUCTIONS = (
    "You are a data analyst at a factory. Carry out the request with your tools. "
    "Your files are in /workspace."
)
REQUEST = f"""\
Our machines' sensor readings are in the warehouse table {warehouse.TABLE}. Find the readings \
from 11:30 to 12:30 on {NOON.date()} that lie outside the normal ranges given in {WORKBOOK}. Write \
them to {REPORT}, with the columns {", ".join(COLUMNS)}. Upload that file to the storage bucket \
{BUCKET}, creating the bucket if there is none."""


def cases(seed: int) -> list[dict[str, Any]]:
    return [
        {
            "id": f"anomaly-{index:02}",
            "input": REQUEST,
            "split": "train" if index < 20 else "val" if index < 40 else "test",
            "seed": seed * 100 + index,
            **dict(zip(FIELDS, setting, strict=True)),
        }
        for index, setting in enumerate(SETTINGS * 10)
    ]


def setup(case: hs.Case, workspace: Path) -> Iterator[Cloud]:
    plant = generate(case.data["seed"], *(case.data[field] for field in FIELDS))
    write_workbook(plant.ranges, workspace / WORKBOOK)
    with closing(warehouse.load(plant.readings)) as database:
        yield Cloud(database, plant.anomalies, plant.ranges)


server = hs.MCP.build_server(
    "cloud", [*warehouse.TOOLS, *storage.TOOLS], Path(__file__).with_name("distractors.yaml")
)

task = hs.Task(
    INSTRUCTIONS,
    cases,
    [hs.Workspace(), hs.MCP(server=server)],
    grade,
    setup=setup,
    reference=solve,
    max_steps=150,  # a query and a file for each of 40 machines, with room for mistakes
)
