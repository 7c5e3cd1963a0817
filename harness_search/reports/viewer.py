"""The cases that the page carries. Trajectories are in packs that it opens only when asked."""

import base64
import gzip
import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import batched
from pathlib import Path

from harness_search.common.data import Json
from harness_search.reports.case_list import CaseList
from harness_search.reports.case_view import Pack
from harness_search.reports.sources import Sources
from harness_search.runs.conversations import read_line
from harness_search.runs.journal import Journal

MAX_PACKED_MB = 12
"""So that the page can be sent by mail."""
MAX_UNPACKED_MB = 100
"""So that it builds quickly."""
CASES_PER_PACK = 16


@dataclass
class Viewer:
    lists: dict[str, list[Json]] = field(default_factory=dict)
    """By the id of a section of the page, the list of cases of each of its runs."""
    packs: list[str] = field(default_factory=list)

    def rows(self, section: str) -> list[Json]:
        """One without a `pack` has its trajectories left out."""
        return [row for one in self.lists[section] for row in one["rows"]]


def build_viewer(sources: Sources) -> Viewer:
    """Where not all fit, runs take turns, each starting with the cases that differ most."""
    viewer, turns = Viewer(), []
    for section, cases in _lists(sources):
        if cases.cases:
            viewer.lists.setdefault(section, []).append(shown := cases.as_json())
            batches = batched(zip(cases.cases, shown["rows"], strict=True), CASES_PER_PACK)
            turns += [(turn, [*cases.columns.values()], one) for turn, one in enumerate(batches)]
    packed = unpacked = 0
    line_at = lru_cache(4096)(read_line)  # packs share prompts, examples and tools
    with ExitStack() as stack:

        @cache
        def journal(folder: Path) -> Journal:
            return stack.enter_context(Journal.reading(folder))

        for _, columns, batch in sorted(turns, key=lambda turn: turn[0]):
            if packed >= MAX_PACKED_MB * 2**20 or unpacked >= MAX_UNPACKED_MB * 2**20:
                break
            pack = Pack(lambda sample: journal(sample.run.folder), line_at)
            for at, (case, row) in enumerate(batch):
                row |= {"pack": len(viewer.packs), "at": at, "keywords": pack.add(case, columns)}
            raw = json.dumps(pack.as_json()).encode()
            viewer.packs.append(base64.b64encode(gzip.compress(raw, 3, mtime=0)).decode())
            packed, unpacked = packed + len(viewer.packs[-1]), unpacked + len(raw)
    return viewer


def _lists(sources: Sources) -> Iterator[tuple[str, CaseList]]:
    for number, pair in enumerate(sources.pairs, 1):
        for run in dict.fromkeys([pair.chosen, *pair.runs]):
            yield f"pair-{number}", CaseList.of(run, pair.baseline if run is pair.chosen else None)
    judged = {run for pair in sources.pairs for run in pair.runs}
    yield from (("all", CaseList.of(run, None)) for run in sources.runs if run not in judged)
