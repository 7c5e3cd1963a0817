"""Say whether to switch, with the evidence."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from harness_search.cli.next_command import repeated, to

if TYPE_CHECKING:
    from harness_search.cli.output import Output

FORMATS = {"html": "a page that works offline", "markdown": "Markdown", "csv": "a spreadsheet"}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a run's folder, or one with runs below it")
    for name, what in FORMATS.items():
        add(f"--{name}", metavar="FILE", help=f"write the report as {what}")
    add("--margin", type=float, help="the loss of accuracy that a switch may cost; default 0.05")
    add("--baseline", metavar="MODEL", help="the model of an eval run to compare the others with")


def run(args: Namespace) -> "Output":
    from harness_search.cli.output import Output, line
    from harness_search.reports import report, tables, words

    files = {name: getattr(args, name) for name in FORMATS if getattr(args, name)}
    found = report(*args.runs, margin=args.margin, baseline=args.baseline, **files)
    shown = [line(words.headline(found), "bold")]
    for decision in found.decisions:
        if len(found.decisions) > 1:
            name = f"{tables.name_of(decision, found)} on {decision.model}"
            shown.append(line(f"\n{name}: {words.verdict(decision)}", "bold"))
        shown.append(line(words.reason(decision, found.margin)))
        shown += [line(text, "bold red")] if (text := words.unwanted(decision)) else []
        shown += [line(decision.no_model.summary)] if decision.no_model else []
        shown += [line(caveat, "yellow") for caveat in words.caveats(decision)]
    shown += [line(f"Left out, with nothing recorded: {name}", "yellow") for name in found.skipped]
    shown += [line(f"Wrote {file}") for file in files.values()]
    if args.html:
        shown.append(line(f"Open {Path(args.html).resolve().as_uri()} in a browser."))
    again = [*args.runs, *repeated(args, "margin", "baseline"), "--html", "report.html"]
    then = [] if args.html else [to("see the harness, its edits and each case", "report", *again)]
    return Output(found.as_json() | {"files": files}, shown, next=then)
