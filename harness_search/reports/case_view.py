"""One case as the page shows it: its request, and each rollout as a list of boxes."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from harness_search.agents.conversation import USER
from harness_search.agents.rollout import Rollout
from harness_search.common.data import Json, as_text
from harness_search.harness.trajectory import HANDED_OVER, Event, Route
from harness_search.reports import words
from harness_search.reports.case_list import badge
from harness_search.reports.runs import Sample
from harness_search.runs.conversations import read_conversation
from harness_search.runs.entries import CaseText
from harness_search.runs.journal import Journal
from harness_search.runs.no_model import NO_MODEL
from harness_search.runs.records import Graded

MAX_TEXT_CHARS = 4000
MAX_LABEL_CHARS = 60
"""An answer up to this long is taken for a label, which the page's search finds."""
ROLES = {"tool": "Tool result"}


class Box(NamedTuple):
    title: str
    text: str
    style: str = ""
    result: str = ""


class CaseView:
    def __init__(self, case: CaseText, journal_of: Callable[[Sample], Journal]) -> None:
        self._case, self._journal_of = case, journal_of
        self.keywords: set[str] = set()
        """The tools that its rollouts called and the labels that they gave."""

    def as_json(self, columns: Sequence[Sample]) -> Json:
        case = self._case
        ran = next(one for one in columns if case.id in one.trials)
        lines = read_conversation(self._journal_of(ran), case.id) or [("user", case.input)]
        expected = f"The log's {case.step_kind}" if case.step_kind else "Expected"
        return {
            "messages": [_message(role, text) for role, text in lines],
            "expected": [Box(expected, _cut(case.expected))] if case.expected else [],
            "columns": [list(self._trials(one)) for one in columns],
        }

    def _trials(self, sample: Sample) -> Iterator[Json]:
        for graded in sample.by_case.get(self._case.id, ()):
            key = (sample.role, sample.harness, graded.case, graded.trial)
            if sample.role == NO_MODEL:
                yield _trial(graded, [Box("Router alone", "Only its score is stored.")])
            elif rollout := self._journal_of(sample).rollout(key):
                trajectory = rollout.trajectory
                self.keywords.update(call.name for call in trajectory.calls)
                if len(trajectory.answer) <= MAX_LABEL_CHARS:
                    self.keywords.add(trajectory.answer)
                yield _trial(graded, list(_boxes(rollout)))


def _trial(graded: Graded, boxes: Sequence[Box]) -> Json:
    outcome = words.mode(graded.mode) if graded.mode else "full marks"
    if graded.mode == HANDED_OVER:
        outcome = "not passed"
    shown = {"trial": graded.trial + 1, "score": graded.score, "badge": badge([graded])}
    return shown | {"outcome": outcome, "boxes": boxes}


def _message(role: str, text: str) -> Box:
    return Box(ROLES.get(role, role.capitalize()), _cut(text), "user" if role == "user" else "")


def _boxes(rollout: Rollout) -> Iterator[Box]:
    trajectory = rollout.trajectory
    if trajectory.routes:
        yield Box("Router", _cut("\n".join(map(_route, trajectory.routes))))
    if trajectory.unfamiliar:
        yield Box("Unlike the train cases", _cut(trajectory.unfamiliar))
    handover = _cut(trajectory.handover or "")
    if trajectory.went_to_fallback:
        yield Box("The fallback took over", f"Why: {handover}", "handover")
    boxes = [box for event in trajectory.events for box in _event(event)]
    if trajectory.ending == HANDED_OVER:
        boxes.append(Box("Hands over", handover, "handover"))
    elif trajectory.ending != "answered":
        boxes.append(Box("Ends without an answer", words.mode(trajectory.ending), "fail"))
    elif trajectory.answer:  # a logged step that makes a call has none
        boxes.append(Box("Answers", _cut(trajectory.answer), "pass" if rollout.passed else "fail"))
    for box, after in pairwise([*boxes, Box("", "")]):
        if (box.title, after.title, box.text) != ("Says", "Answers", after.text):
            yield box
    if rollout.score.feedback:
        yield Box("Grader", _cut(rollout.score.feedback))


def _route(route: Route) -> str:
    moves = ", ".join(f"{move} ({share:.0%})" for move, share in route.options.items())
    if not route.options:
        return "Left the step to the model."
    if len(route.options) > 1:
        return f"Let the model choose among {moves}."
    return f"Chose {moves}; the model {'wrote the rest' if route.asked_model else 'was not asked'}."


def _event(event: Event) -> Iterator[Box]:
    who = f"{event.agent}: " if event.agent else ""
    if event.kind == "call":
        style, status = ("call", "") if event.status == "ok" else ("fail", f" ({event.status})")
        given = _cut(as_text(event.arguments))
        yield Box(f"{who}Calls {event.name}{status}", given, style, _cut(event.text))
    elif event.name == USER and isinstance(event.arguments, dict):
        yield Box("Answers", _cut(event.arguments["answer"]))
        yield _message("user", event.arguments["reply"])
    else:
        yield Box(who + ("Says" if event.kind == "say" else "Is told"), _cut(event.text))


def _cut(text: str) -> str:
    return words.cut(text, MAX_TEXT_CHARS)
