"""The tables that the paper lacks: does a gain hold elsewhere, and what else could explain it?"""

from collections.abc import Iterator
from itertools import permutations

from harness_search.experiments.grid import START, Cell, Study
from harness_search.experiments.plan import folder_name
from harness_search.experiments.rows import Row, difference, named, percent
from harness_search.reports.table import Table

HELD_OUT, AGAIN = "eval-held-out", "eval-again"


def held_out(study: Study) -> Iterator[Table]:
    rows = []
    for cell in study.grid.cells:
        unseen = Cell(study.grid.held_out[cell.workflow.name], cell.model)
        start, adapted = (study.test(unseen, h, HELD_OUT) for h in (START, study.chosen(cell).best))
        figures: Row = {
            "gain on seen": difference(study.adapted(cell), study.test(cell)),
            "start": percent(start.score),
            "adapted": percent(adapted.score),
            "baseline": percent(study.test(study.baseline(unseen.workflow), START, HELD_OUT).score),
            "gain on held-out": difference(adapted, start),
        }
        rows.append(named(cell) | figures)
    note = "Start, adapted and baseline are scores on templates that the search never met."
    yield Table.of("Held-out templates", note, rows)


def transfer(study: Study) -> Iterator[Table]:
    rows = []
    for workflow in study.grid.workflows:
        for model, source in permutations(study.plan.models, 2):
            cell = Cell(workflow, model)
            borrowed = study.borrowed(cell, Cell(workflow, source))
            figures: Row = {
                "harness of": folder_name(source),
                "score": percent(borrowed.score),
                "against start": difference(borrowed, study.test(cell)),
                "against its own": difference(borrowed, study.adapted(cell)),
            }
            rows.append(named(cell) | figures)
    note = "Each model with the harness that was chosen for another, without its decoding."
    yield Table.of("Transfer", note, rows)


def variants(study: Study) -> Iterator[Table]:
    rows = []
    for cell in study.grid.cells:
        for variant in (None, *study.plan.variants):
            adapted = study.adapted(cell, variant)
            figures: Row = {
                "search": variant or "main",
                "train cases": len(
                    cell.workflow.split("train")[: study.plan.settings(variant).train]
                ),
                "score": percent(adapted.score),
                "against start": difference(adapted, study.test(cell)),
                "against main": difference(adapted, study.adapted(cell)) if variant else None,
            }
            rows.append(named(cell) | figures)
    yield Table.of("Variants", "Each has its own searches, and the same test cases.", rows)


def controls(study: Study) -> Iterator[Table]:
    rows = []
    for cell in study.grid.cells:
        start, baseline = study.test(cell), study.baseline(cell.workflow)
        helped = study.borrowed(baseline, cell)
        figures: Row = {
            "gain": difference(study.adapted(cell), start),
            "start run again": difference(study.test(cell, START, AGAIN), start),
            "baseline's gain": difference(helped, study.test(baseline)),
            "gap, both adapted": difference(study.adapted(cell), helped),
        }
        rows.append(named(cell) | figures)
    note = (
        "Running the starting harness again shows what chance alone gains. The last two columns "
        "give the baseline the harness that was chosen for the small model, without its decoding."
    )
    yield Table.of("Controls", note, rows)
