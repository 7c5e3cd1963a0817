"""A report as a page, Markdown and CSV. In each, text from users and models stays text."""

import base64
import csv
import hashlib
import io
import re
from dataclasses import asdict

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harness_search.common.data import Json
from harness_search.reports import tables, words
from harness_search.reports.case_list import mode_filter
from harness_search.reports.figures import Decision, MeasurementFigures, Report
from harness_search.reports.harness_files import harness_files
from harness_search.reports.sources import Sources
from harness_search.reports.tiles import tiles
from harness_search.reports.viewer import build_viewer
from harness_search.runs.unwanted import in_words

_LOADER = PackageLoader(__package__ or "", "templates")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&#~$@]|:(?=//)|(?<=www)\.|^[-+=]")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)]( |$))")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")


def as_html(report: Report, sources: Sources) -> str:
    from harness_search.reports import charts

    templates = _environment(autoescape=True)
    script, style = (_LOADER.get_source(templates, name)[0] for name in ("viewer.js", "page.css"))
    return templates.get_template("page.html").render(
        report=report,
        charts=charts,
        tiles=tiles,
        mode_filter=mode_filter,
        harnesses=[*map(harness_files, sources.pairs)],
        viewer=build_viewer(sources),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def as_markdown(report: Report) -> str:
    templates = _environment(autoescape=False)
    templates.finalize = _markdown_text
    return templates.get_template("report.md").render(report=report)


def as_csv(report: Report) -> str:
    """One row for each measurement. That of a judged harness has the verdict's figures too."""
    judged = {d.small.run + d.small.name: d for d in report.decisions if d.small}
    rows = [
        _measured_cells(one) | _decision_cells(judged.get(one.run + one.name), report.margin)
        for one in report.measurements
    ]
    out = io.StringIO()
    columns = dict.fromkeys(["task", "run", *(name for row in rows for name in row)])
    writer = csv.DictWriter(out, columns, quoting=csv.QUOTE_STRINGS, restval=None)
    writer.writeheader()
    writer.writerows({name: _csv_cell(cell) for name, cell in row.items()} for row in rows)
    return out.getvalue()


def _environment(*, autoescape: bool) -> Environment:
    templates = Environment(
        loader=_LOADER,
        autoescape=autoescape,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"words": words, "tables": tables}
    return templates


def _markdown_text(value: object) -> str:
    if isinstance(value, Markup):
        return value
    text = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(str(value).split()))
    return _LIST_NUMBER.sub(r"\g<0>\\", text)


def _measured_cells(one: MeasurementFigures) -> Json:
    cells = asdict(one)
    accuracy, cost = cells.pop("accuracy"), cells.pop("cost")
    cells |= {f"{kind}_steps": share for kind, share in cells.pop("by_kind").items()}
    del cells["is_agreement"], cells["worst"], cells["faults"]
    cells["unwanted_calls"] = in_words(one.unwanted_calls)
    cells["splits"] = "+".join(one.splits)
    cells["failures"] = "; ".join(f"{mode} ({share:.1%})" for mode, share in one.failures.items())
    units = {name: "" if name.startswith(("tokens", "seconds")) else "usd_" for name in cost}
    return cells | _interval("accuracy", accuracy) | {units[k] + k: v for k, v in cost.items()}


def _decision_cells(decision: Decision | None, margin: float) -> Json:
    if decision is None:
        return {}
    cells: Json = {"verdict": decision.verdict, "margin": margin}
    for name, test in (("gap", decision.gap), ("gain", decision.gain)):
        if test:
            figures = asdict(test)
            cells |= _interval(name, figures.pop("difference"))
            for kind, difference in figures.pop("by_kind", {}).items():
                cells |= _interval(f"{name}_{kind}", difference)
            cells |= {f"{name}_{key}": value for key, value in figures.items()}
    if decision.spread:
        cells |= {f"searches_{key}": value for key, value in asdict(decision.spread).items()}
    if decision.no_model and (alone := decision.no_model.measurement):
        cells |= _interval("no_model_accuracy", asdict(alone.accuracy))
    plain = ("list_cost_ratio", "cost_ratio", "spent_usd", "cases_to_repay")
    cells |= {name: getattr(decision, name) for name in plain}
    cells |= {f"spent_usd_{role}": usd for role, usd in decision.spent_by_role.items()}
    return cells | {"kept_edits": "; ".join(one.summary for one in decision.edits if one.kept)}


def _interval(name: str, estimate: Json) -> Json:
    return {
        name: estimate["value"],
        f"{name}_low": estimate["low"],
        f"{name}_high": estimate["high"],
    }


def _csv_cell(cell: object) -> object:
    """A spreadsheet reads what follows an apostrophe as text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
