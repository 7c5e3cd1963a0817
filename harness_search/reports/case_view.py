"""Cases as the page shows them: the request, and each rollout as a list of boxes."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from harness_search.agents.conversation import USER
from harness_search.agents.rollout import Rollout
from harness_search.common.data import Json
from harness_search.harness.trajectory import HANDED_OVER, Event, Route
from harness_search.reports import words
from harness_search.reports.case_list import badge
from harness_search.reports.runs import Sample
from harness_search.runs.conversations import Line, read_conversation, shortened
from harness_search.runs.entries import CaseText
from harness_search.runs.journal import Journal
from harness_search.runs.no_model import NO_MODEL
from harness_search.runs.records import Graded
from harness_search.runs.sent_requests import SentRequest, read_requests

MAX_LABEL_CHARS = 60
"""An answer up to this long is taken for a label, which the page's search finds."""
_encode = json.JSONEncoder(ensure_ascii=False).encode
"""Much quicker than `as_text`, and enough for what was read from JSON."""


class Box(NamedTuple):
    title: str
    text: str
    style: str = ""
    result: str = ""


class Pack:
    """Cases that are compressed together. Texts that their requests share are in it once."""

    def __init__(
        self, journal_of: Callable[[Sample], Journal], line_at: Callable[[Journal, str], Line]
    ) -> None:
        self._journal_of, self._line_at = journal_of, line_at
        self._cases: list[Json] = []
        self._texts: dict[str, Box] = {}

    def as_json(self) -> Json:
        return {"cases": self._cases, "texts": self._texts}

    def add(self, case: CaseText, columns: Sequence[Sample]) -> list[str]:
        """Returns the tools that the case's rollouts called, and the labels that they gave."""
        ran = next(one for one in columns if case.id in one.trials)
        lines = read_conversation(self._journal_of(ran), case.id) or [("user", case.input)]
        messages, keywords = [_message(*line) for line in lines], set[str]()
        title = f"The log's {case.step_kind}" if case.step_kind else "Expected"
        self._cases.append(
            {
                "messages": messages,
                "expected": [Box(title, shortened(case.expected))] if case.expected else [],
                "columns": [list(self._trials(one, case, messages, keywords)) for one in columns],
            }
        )
        return sorted(keywords)

    def _trials(
        self, sample: Sample, case: CaseText, messages: Sequence[Box], keywords: set[str]
    ) -> Iterator[Json]:
        journal = self._journal_of(sample)
        for graded in sample.by_case.get(case.id, ()):
            key = (sample.role, sample.harness, case.id, graded.trial)
            if sample.role == NO_MODEL:
                yield _trial(graded, [Box("Router alone", "Only its score is stored.")])
            elif rollout := journal.rollout(key):
                done, sent = rollout.trajectory, read_requests(journal, key)
                keywords.update(call.name for call in done.calls)
                if len(done.answer) <= MAX_LABEL_CHARS:
                    keywords.add(done.answer)
                requests = None if sent is None else [self._request(one, sample) for one in sent]
                boxes = [*self._reworded(sent[0], messages)] if sent else []
                yield _trial(graded, [*boxes, *_boxes(rollout)]) | {"requests": requests}

    def _request(self, sent: SentRequest, sample: Sample) -> Json:
        journal, settings = self._journal_of(sample), [sent.settings] if sent.settings else []
        for key in {*sent.messages, *settings} - self._texts.keys():
            self._texts[key] = _message(*self._line_at(journal, key))
        for key in {*(sent.tools or ())} - self._texts.keys():
            self._texts[key] = Box(*self._line_at(journal, key), "call")
        return vars(sent) | {"settings": settings}

    def _reworded(self, first: SentRequest, messages: Sequence[Box]) -> Iterator[Box]:
        """The user's message as the model got it, if the harness changed it, as with a hint."""
        asked = [box for key in first.messages if (box := self._texts[key]).style == "user"]
        if asked and asked[-1] not in messages:
            yield Box("Is asked", asked[-1].text, "user")


def _trial(graded: Graded, boxes: Sequence[Box]) -> Json:
    outcome = words.mode(graded.mode) if graded.mode else "full marks"
    if graded.mode == HANDED_OVER:
        outcome = "not passed"
    shown = {"trial": graded.trial + 1, "score": graded.score, "badge": badge([graded])}
    return shown | {"outcome": outcome, "boxes": boxes}


def _message(role: str, text: str) -> Box:
    title = "Tool result" if role == "tool" else role.capitalize()
    return Box(title, shortened(text), "user" if role == "user" else "")


def _boxes(rollout: Rollout) -> Iterator[Box]:
    trajectory = rollout.trajectory
    if trajectory.routes:
        yield Box("Router", shortened("\n".join(map(_route, trajectory.routes))))
    if trajectory.unfamiliar:
        yield Box("Unlike the train cases", shortened(trajectory.unfamiliar))
    handover = shortened(trajectory.handover or "")
    if trajectory.went_to_fallback:
        yield Box("The fallback took over", f"Why: {handover}", "handover")
    boxes = [box for event in trajectory.events for box in _event(event)]
    if trajectory.ending == HANDED_OVER:
        boxes.append(Box("Hands over", handover, "handover"))
    elif trajectory.ending != "answered":
        boxes.append(Box("Ends without an answer", words.mode(trajectory.ending), "fail"))
    elif trajectory.answer:  # a logged step that makes a call has none
        style = "pass" if rollout.passed else "fail"
        boxes.append(Box("Answers", shortened(trajectory.answer), style))
    for box, after in pairwise([*boxes, Box("", "")]):
        if (box.title, after.title, box.text) != ("Says", "Answers", after.text):
            yield box
    if rollout.score.feedback:
        yield Box("Grader", shortened(rollout.score.feedback))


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
        given = event.arguments if isinstance(event.arguments, str) else _encode(event.arguments)
        title = f"{who}Calls {event.name}{status}"
        yield Box(title, shortened(given), style, shortened(event.text))
    elif event.name == USER and isinstance(event.arguments, dict):
        yield Box("Answers", shortened(event.arguments["answer"]))
        yield _message("user", event.arguments["reply"])
    else:
        yield Box(who + ("Says" if event.kind == "say" else "Is told"), shortened(event.text))
