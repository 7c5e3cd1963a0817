"""What a proposer reads first: sections by title, and their share of a small first request."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness_search.agents.rollout import Rollout
from harness_search.common.data import as_text
from harness_search.common.errors import one_line
from harness_search.search.conversations import are_steps
from harness_search.search.critic.hidden_tools import unlisted_tools
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers import case_lines, views
from harness_search.search.proposers.brief import Brief, TrainResults
from harness_search.search.proposers.schema_text import fields
from harness_search.search.varying import what_varies
from harness_search.task.labels import by_field
from harness_search.task.task import Task

MOST_LABELS = 200
CUT = "\n[cut: `read` it]"


@dataclass(frozen=True)
class Section:
    text: str
    short: str = ""
    """Stands for a text that does not fit."""
    is_data: bool = False

    def __str__(self) -> str:
        return self._marked(self.text)

    def within(self, size: int) -> str:
        if wire_size(str(self)) <= size:
            return str(self)
        text = self.short or self.text
        while text and wire_size(self._marked(text) + CUT) > size:
            text = text[: min(size, len(text) * 19 // 20)]
            lines = text.rpartition("\n")[0]
            text = lines if 2 * len(lines) > len(text) else text
        return self._marked(text) + CUT

    def _marked(self, text: str) -> str:
        return views.fenced(text) if self.is_data and text else text


def wire_size(text: str) -> int:
    """The most bytes that it takes of a request."""
    return len(json.dumps(text))


def train_results(brief: Brief) -> TrainResults:
    """With the rollouts that the strategy shows, which may be of other cases or trials."""
    results = brief.runner.results() if brief.runner else TrainResults({})
    shown = {rollout.case: rollout for rollout in shown_rollouts(brief)}
    return TrainResults({**results.rollouts, **shown}, results.effects)


def shown_rollouts(brief: Brief) -> Sequence[Rollout]:
    """None of an earlier harness, whose faults may be gone."""
    return () if brief.shown_are_older else brief.shown


def task_sections(brief: Brief) -> dict[str, Section]:
    """The same for every edit of a run."""
    task, cases = brief.task, brief.train.values()
    signatures = (
        f"- {spec.name}({fields(spec.parameters)}): {one_line(spec.description, 200)}"
        for spec in task.specs.values()
    )
    labels = (
        f"- {'.'.join(field) or 'the answer'}: {one_line(as_text(values), 6000)}"
        for field, values in by_field(brief.labels).items()
        if len(values) <= MOST_LABELS and not set(map(as_text, values)) <= task.specs.keys()
    )
    return _filled(
        {
            "The cases are logged steps": views.text_file("steps.md") * are_steps(cases),
            "The user's guidance to you": task.guidance,
            "The task's instructions": task.instructions,
            "The system prompt varies": what_varies(cases, task.instructions),
            "The task's tools": Section("\n".join(signatures), ", ".join(task.specs)),
            "Tools that may write": ", ".join(Writes.of(brief).names),
            "Labels that must stay possible": "\n".join(labels),
            "Step limit": f"{task.max_steps} a turn" * (task.max_steps < Task.max_steps),
            "Locked parts": ", ".join(task.locked),
            "Cases with a teacher's trace": one_line(", ".join(brief.teacher), 200),
        }
    )


def edit_sections(brief: Brief, results: TrainResults) -> dict[str, Section]:
    """The newest edit comes first."""
    harness, rollouts = brief.harness, results.rollouts.values()
    remembered = [
        f"- {name}: {one.in_short()}" for name, one in views.memory(brief, results).items()
    ]
    bank = str(brief.bank()) if brief.bank and harness.needs_bank else ""
    if count := len(harness.bank_examples):
        bank += f", and the harness's {count} `bank_examples`"
    usd = brief.runner.usd_left if brief.runner else None
    budget = "" if usd is None else f"The search has about ${usd:.2f} left, for all its edits."
    totals = ""
    if rollouts:
        totals = f"{case_lines.summary(rollouts)} The split has {len(brief.train)} cases.\n"
        totals += case_lines.confusions(rollouts, brief)
    return _filled(
        {
            "Budget": budget,
            "Other tools that the program's model has called": ", ".join(unlisted_tools(brief)),
            "The harness to edit": views.harness_files(harness),
            "The bank that the search adds to it": bank,
            "Allowed size": f"You may add {brief.max_edit_chars:,} characters, examples aside.",
            "Earlier edits": "\n".join(reversed(remembered)),
            "Train results": totals.strip(),
            "Rollouts to read": "\n".join(map(views.headline, shown_rollouts(brief))),
            "The failure to aim at": brief.target and one_line(brief.target),
            "Train cases": Section(case_lines.case_lines(rollouts, brief.train), is_data=True),
        }
    )


def in_full(sections: Mapping[str, Section]) -> str:
    return "\n\n".join(f"## {title}\n{section}" for title, section in sections.items())


def within(sections: Mapping[str, Section], size: int) -> str:
    """Short sections are whole, and long ones share what is left."""
    left, texts = size - sum(wire_size(f"## {title}\n\n\n") for title in sections), {}
    by_size = sorted(sections, key=lambda title: wire_size(str(sections[title])))
    for at, title in enumerate(by_size):
        texts[title] = sections[title].within(max(left, 0) // (len(by_size) - at))
        left -= wire_size(texts[title])
    return "\n\n".join(f"## {title}\n{texts[title]}" for title in sections)


def _filled(every: Mapping[str, Section | str | None]) -> dict[str, Section]:
    sections = {k: v if isinstance(v, Section) else Section(v or "") for k, v in every.items()}
    return {title: section for title, section in sections.items() if section.text}
