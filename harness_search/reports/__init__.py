"""Says whether to switch, from the journals of runs alone."""

from os import PathLike
from pathlib import Path

from harness_search.common.errors import BadInput
from harness_search.reports.figures import Report, compute
from harness_search.reports.formats import as_csv, as_html, as_markdown
from harness_search.reports.sources import EXPERIMENT_FILE, read_sources
from harness_search.runs.journal import FILE

type Location = str | PathLike[str]

_INPUTS = (FILE, "result.json", EXPERIMENT_FILE)


def report(
    *runs: Location,
    html: Location | None = None,
    markdown: Location | None = None,
    csv: Location | None = None,
    margin: float | None = None,
    baseline: str | None = None,
) -> Report:
    """Judge the runs in or below these folders, and write the files that are asked for.

    `margin` is the loss of accuracy that a switch may cost. `baseline` names the model of an
    `eval` run among them, for the runs that measured no baseline themselves.
    """
    if not runs:
        raise BadInput("name a run's folder, or one with runs below it")
    files = [Path(file).resolve() for file in (html, markdown, csv) if file]
    if len(set(files)) < len(files) or any(file.name in _INPUTS for file in files):
        raise BadInput(f"give each format a file of its own, not named {' or '.join(_INPUTS)}")
    sources = read_sources([Path(run) for run in runs], baseline)
    margin = sources.margin if margin is None else margin
    if not 0 <= margin < 1:
        raise BadInput("give --margin as a share from 0 to below 1, such as 0.05 for five points")
    figures = compute(sources, margin)
    if html:
        _write(Path(html), as_html(figures, sources))
    if markdown:
        _write(Path(markdown), as_markdown(figures))
    if csv:
        _write(Path(csv), as_csv(figures))
    return figures


def _write(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        # A model can emit half of a character.
        file.write_text(text, encoding="utf-8", errors="replace", newline="")
    except OSError as error:
        raise BadInput(f"cannot write {file} ({error.strerror}); name another file") from error
