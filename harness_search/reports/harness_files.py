"""The files of the harness that a verdict is on."""

from harness_search.harness.folder import INDEX, PROMPT, STEPS
from harness_search.harness.schema import Harness
from harness_search.reports.sources import Pair


def harness_files(pair: Pair) -> dict[str, str] | None:
    """By path, and empty for the empty harness. None if the run has stored no harness yet."""
    run = pair.chosen
    name = pair.small.harness if pair.small else run.harnesses.get(run.best)
    if (harness := run.stored_harness(name)) is None:
        return None
    files = {} if harness == Harness() else harness.files()
    place = {PROMPT: -2, INDEX: -1, STEPS: 1}
    return {path: files[path] for path in sorted(files, key=lambda path: place.get(path, 0))}
