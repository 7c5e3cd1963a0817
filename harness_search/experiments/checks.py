"""The tables that the paper lacks: does a gain hold elsewhere, and what else could explain it?"""

from collections.abc import Iterator
from itertools import permutations

from harness_search.experiments.grid import START, Cell, Lab
from harness_search.experiments.plan import folder_name
from harness_search.experiments.table import Row, Table, difference, named, percent

HELD_OUT, AGAIN = "eval-held-out", "eval-again"


def held_out(lab: Lab) -> Iterator[Table]:
    rows = []
    for cell in lab.grid.cells:
        unseen = Cell(lab.grid.held_out[cell.workflow.name], cell.model)
        start, adapted = (lab.test(unseen, h, HELD_OUT) for h in (START, lab.chosen(cell).best))
        figures: Row = {
            "gain on seen": difference(lab.adapted(cell), lab.test(cell)),
            "start": percent(start.score),
            "adapted": percent(adapted.score),
            "baseline": percent(lab.test(lab.baseline(unseen.workflow), START, HELD_OUT).score),
            "gain on held-out": difference(adapted, start),
        }
        rows.append(named(cell) | figures)
    note = "Start, adapted and baseline are scores on templates that the search never met."
    yield Table.of("Held-out templates", note, rows)


def transfer(lab: Lab) -> Iterator[Table]:
    rows = []
    for workflow in lab.grid.workflows:
        for model, source in permutations(lab.plan.models, 2):
            cell = Cell(workflow, model)
            borrowed = lab.test(cell, lab.chosen(Cell(workflow, source)).best)
            figures: Row = {
                "harness of": folder_name(source),
                "score": percent(borrowed.score),
                "against start": difference(borrowed, lab.test(cell)),
                "against its own": difference(borrowed, lab.adapted(cell)),
            }
            rows.append(named(cell) | figures)
    yield Table.of("Transfer", "Each model with the harness that was chosen for another.", rows)


def variants(lab: Lab) -> Iterator[Table]:
    rows = []
    for cell in lab.grid.cells:
        for variant in (None, *lab.plan.variants):
            adapted = lab.adapted(cell, variant)
            figures: Row = {
                "search": variant or "main",
                "train cases": len(
                    cell.workflow.split("train")[: lab.plan.settings(variant).train]
                ),
                "score": percent(adapted.score),
                "against start": difference(adapted, lab.test(cell)),
                "against main": difference(adapted, lab.adapted(cell)) if variant else None,
            }
            rows.append(named(cell) | figures)
    yield Table.of("Variants", "Each has its own searches, and the same test cases.", rows)


def controls(lab: Lab) -> Iterator[Table]:
    rows = []
    for cell in lab.grid.cells:
        start, baseline = lab.test(cell), lab.baseline(cell.workflow)
        helped = lab.test(baseline, lab.chosen(cell).best)
        figures: Row = {
            "gain": difference(lab.adapted(cell), start),
            "start run again": difference(lab.test(cell, START, AGAIN), start),
            "baseline's gain": difference(helped, lab.test(baseline)),
            "gap, both adapted": difference(lab.adapted(cell), helped),
        }
        rows.append(named(cell) | figures)
    note = (
        "Running the starting harness again shows what chance alone gains. The last two columns "
        "give the baseline the harness that was chosen for the small model."
    )
    yield Table.of("Controls", note, rows)
