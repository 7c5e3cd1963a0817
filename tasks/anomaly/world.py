"""One case's machines, their readings, and the cloud that holds them."""

import math
import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from sqlite3 import Connection

from openpyxl import Workbook

NOON = datetime(2025, 3, 12, 12)
START, END = str(NOON - timedelta(minutes=30)), str(NOON + timedelta(minutes=30))
BUCKET, REPORT = "iot-anomaly-reports", "anomaly_report.csv"
COLUMNS = ["timestamp", "machine_id", "sensor_type", "reading", "normal_range"]
SENSORS = {
    "temperature": ("C", 40, 80),
    "pressure": ("bar", 4, 9),
    "vibration": ("mm/s", 1.5, 5),
    "rpm": ("rpm", 1200, 1800),
    "current": ("A", 12, 30),
    "flow": ("L/min", 60, 140),
}
"""Each sensor's unit and typical limits."""

type Reading = tuple[str, str, str, float]
"""Timestamp, machine, sensor and value."""
type Ranges = dict[tuple[str, str], tuple[float, float]]


@dataclass
class Cloud:
    warehouse: Connection
    anomalies: list[Reading]
    """Those in the window. No tool shows them."""
    ranges: Ranges
    buckets: dict[str, dict[str, bytes]] = field(
        default_factory=lambda: {"factory-backups": {}, "iot-raw-archive": {}}
    )


@dataclass(frozen=True)
class Plant:
    ranges: Ranges
    readings: list[Reading]
    anomalies: list[Reading]


def generate(
    seed: int, hours: int, minutes: int, anomaly_rate: float, machines: int, sensors: int
) -> Plant:
    rng = random.Random(f"anomaly {seed}")
    offsets = range(-hours * 30, hours * 30 + 1, minutes)
    times = [str(NOON + timedelta(minutes=offset)) for offset in offsets]
    ranges = {
        (f"M{number:03}", sensor): (_near(rng, low), _near(rng, high))
        for number in range(1, machines + 1)
        for sensor, (_, low, high) in list(SENSORS.items())[:sensors]
    }
    series = {
        key: _series(rng, len(times), *limits, anomaly_rate) for key, limits in ranges.items()
    }
    window = range(times.index(START), times.index(END) + 1)
    _plant_edge_cases(rng, series, ranges, window)
    readings = [
        (time, machine, sensor, values[index])
        for index, time in enumerate(times)
        for (machine, sensor), values in series.items()
    ]
    in_window = readings[window.start * len(series) : window.stop * len(series)]
    anomalies = [row for row in in_window if _outside(row[3], ranges[row[1], row[2]])]
    return Plant(ranges, readings, anomalies)


def write_workbook(ranges: Ranges, file: Path) -> None:
    workbook = Workbook(write_only=True)
    limits = workbook.create_sheet("Operating ranges")
    limits.append(["machine_id", "sensor_type", "unit", "min_value", "max_value"])
    for (machine, sensor), (low, high) in ranges.items():
        limits.append([machine, sensor, SENSORS[sensor][0], low, high])
    maintenance = workbook.create_sheet("Maintenance")
    maintenance.append(["machine_id", "last_service", "service_interval_days"])
    for number, machine in enumerate(dict.fromkeys(machine for machine, _ in ranges)):
        serviced = NOON.date() - timedelta(days=number * 7 % 80 + 3)
        maintenance.append([machine, str(serviced), 90 + number % 3 * 30])
    workbook.save(file)


def _near(rng: random.Random, value: float) -> float:
    return round(value * rng.uniform(0.85, 1.15), 1)


def _outside(value: float, limits: tuple[float, float]) -> bool:
    return not limits[0] <= value <= limits[1]


def _series(rng: random.Random, length: int, low: float, high: float, rate: float) -> list[float]:
    """Clipped noise, with runs of two to four faulty readings."""
    middle, spread = (low + high) * 50, (high - low) * 20  # in hundredths: rounding those is quick
    noise = (round(rng.gauss(middle, spread)) / 100 for _ in range(length))
    values = [low if value < low else high if value > high else value for value in noise]
    for start in range(length):
        if rng.random() < rate / 6:
            run = _fault(rng, min(rng.randint(2, 4), length - start), low, high)
            values[start : start + len(run)] = run
    return values


def _fault(rng: random.Random, length: int, low: float, high: float) -> list[float]:
    kind = rng.choice(["spike", "drift", "oscillation", "dropout"])
    values = []
    for step in range(length):
        share = rng.uniform(0.05, 0.3)
        if kind == "dropout":
            values.append(low * share / 10)
        elif kind == "oscillation":
            values.append(low * (1 - share) if step % 2 else high * (1 + share))
        else:
            values.append(high * (1 + (2 * share if kind == "spike" else 0.03 * (step + 1))))
    return [round(value, 2) for value in values]


def _plant_edge_cases(
    rng: random.Random, series: dict[tuple[str, str], list[float]], ranges: Ranges, window: range
) -> None:
    """Make every case punish a wrong boundary, which the grader's 5% margin could forgive."""

    def cells(indices: range | list[int], *, faulty: bool) -> list[tuple[tuple[str, str], int]]:
        return [
            (key, index)
            for key, values in series.items()
            for index in indices
            if _outside(values[index], ranges[key]) == faulty
        ]

    quota = math.ceil(len(cells(window, faulty=True)) / 10) + 1
    # Both ends of the window, and the readings just beyond them.
    for index in (window[0] - 1, window[0], window[-1], window[-1] + 1):
        missing = max(0, quota - len(cells([index], faulty=True)))
        for key, _ in rng.sample(cells([index], faulty=False), missing):
            [series[key][index]] = _fault(rng, 1, *ranges[key])
    for number, (key, index) in enumerate(rng.sample(cells(window, faulty=False), 2 * quota)):
        series[key][index] = ranges[key][number % 2]
