"""The page's charts, as SVG. Their labels are ours: no text of a user or a model is drawn."""

import io
from collections.abc import Callable

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from harness_search.reports import tables, words
from harness_search.reports.figures import Decision
from harness_search.runs.no_model import NO_MODEL
from harness_search.runs.roles import WITH_FALLBACK

BLUE, GREY, AMBER, INK, RULE = "#2457d6", "#8a94a6", "#c2710c", "#566074", "#e3e7ee"
GREEN = "#1a7f4b"
_VARIABLES = {BLUE: "blue", GREY: "grey", AMBER: "amber", INK: "soft", RULE: "rule", GREEN: "green"}
"""The page's colours take the place of these, so that a chart follows its theme."""
MARKS = {
    "start": (GREY, "o"),
    "best": (BLUE, "o"),
    "harness": (BLUE, "o"),
    WITH_FALLBACK: (BLUE, "o"),
    "baseline": (AMBER, "D"),
    NO_MODEL: (GREEN, "x"),
}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9.5,
    "legend.frameon": False,
    "axes.edgecolor": RULE,
    "axes.axisbelow": True,
    "grid.color": RULE,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.left"), False),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
}


def accuracy_against_cost(decision: Decision, margin: float) -> Markup:
    named = tables.compared(decision)
    priced = all(one.cost.is_priced for one in named.values())
    priced = priced and any(one.cost.per_case for one in named.values())

    def draw(axes: Axes) -> None:
        for name, one in named.items():
            x, y = (one.cost.per_case or 0.0) if priced else one.cost.seconds_per_case, one.accuracy
            colour, marker = MARKS[name]
            axes.plot([x, x], [y.low, y.high], color=colour, linewidth=1.5, clip_on=False)
            axes.plot(
                x,
                y.value,
                marker,
                color=colour,
                markersize=7,
                label=words.label(name).removesuffix(" harness"),
                clip_on=False,
            )
            if name == "baseline":
                axes.axhspan(y.value - margin, y.value, color=AMBER, alpha=0.12, linewidth=0)

    return _chart(draw, "Cost per case" if priced else "Seconds per case", in_dollars=priced)


def progress(decision: Decision) -> Markup:
    searches = [one for one in decision.searches if one.progress]
    priced = all(one.progress[-1].spent_usd for one in searches)

    def draw(axes: Axes) -> None:
        for search in sorted(searches, key=lambda one: one.chosen):
            steps, colour = search.progress, BLUE if search.chosen else GREY
            x = [(step.spent_usd or 0.0) if priced else step.rollouts for step in steps]
            name = "Own estimate" if search.chosen else "Other searches"
            axes.step(x, [step.score for step in steps], where="post", color=colour, label=name)
            axes.plot(x[0], steps[0].score, ".", color=colour)
            if search.test is not None:
                name = "Test" if search.chosen else ""
                axes.plot(x[-1], search.test, "o", color=colour, markersize=7, label=name)

    return _chart(draw, "Spent before the final test" if priced else "Rollouts", in_dollars=priced)


def fallback(decision: Decision) -> Markup:
    curve = sorted(decision.fallback.curve if decision.fallback else (), key=lambda p: p.share)
    random = {p.share: p.random_accuracy for p in curve if p.random_accuracy is not None}

    def draw(axes: Axes) -> None:
        axes.plot(list(random), list(random.values()), "--", color=GREY, label="At random")
        shares, accuracies = [p.share for p in curve], [p.accuracy for p in curve]
        axes.plot(shares, accuracies, ".-", color=BLUE, label="Fallback")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))

    return _chart(draw, "Cases taken over")


def _chart(draw: Callable[[Axes], None], x_label: str, *, in_dollars: bool = False) -> Markup:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(5.2, 3.1))
        axes = figure.add_axes((0.11, 0.15, 0.84, 0.73))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=x_label == "Rollouts"))
        if in_dollars:
            axes.xaxis.set_major_formatter(FuncFormatter(_dollar_tick))
        draw(axes)
        most = axes.dataLim.xmax or 1
        axes.set(xlabel=x_label, xlim=(-0.03 * most, 1.08 * most), ylim=(-0.03, 1.04))
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0%", "25%", "50%", "75%", "100%"])
        axes.grid(axis="y")
        handles, labels = axes.get_legend_handles_labels()
        once = dict(zip(labels, handles, strict=True))
        figure.legend(
            once.values(),
            once,
            loc="upper center",
            ncols=4,
            handletextpad=0.4,
            columnspacing=1.8,
            handlelength=1.2,
        )
        svg = io.StringIO()
        bare = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", metadata=bare, transparent=True)
    text = svg.getvalue()
    for colour, name in _VARIABLES.items():
        text = text.replace(f": {colour}", f": var(--{name})")
    return Markup(text[text.index("<svg") :])


def _dollar_tick(amount: float, _: object) -> str:
    return f"${amount:,.10f}".rstrip("0").rstrip(".")
