"""Many rollouts in few words: a line for each, and a table of how they fail."""

from collections import Counter
from collections.abc import Collection, Mapping
from os.path import commonprefix
from statistics import fmean

from harness_search.agents.rollout import WRONG_ANSWER, Rollout
from harness_search.common.data import Json, as_text
from harness_search.common.errors import one_line
from harness_search.common.tool_names import FINISH
from harness_search.harness.trajectory import HANDED_OVER, Event, Trajectory
from harness_search.search.conversations import logged_calls
from harness_search.search.free_labels import FreeLabels
from harness_search.search.proposers.brief import Brief, Effect
from harness_search.task.case import Case

REQUEST_CHARS, ANSWER_CHARS = 160, 200
ALL_REQUESTS_CHARS = 5_000
"""Few requests are shown at greater length."""
LEAST_SHARED_CHARS = 60
MOST_IDS, MOST_ROWS = 12, 12


def summary(rollouts: Collection[Rollout]) -> str:
    passed = sum(rollout.passed for rollout in rollouts)
    mean = fmean(rollout.score.value for rollout in rollouts)
    tokens = fmean(
        one.trajectory.usage.input_tokens + one.trajectory.usage.output_tokens for one in rollouts
    )
    return f"{passed} of {len(rollouts)} pass; mean score {mean:.3f}; {tokens:,.0f} tokens a case."


def confusions(rollouts: Collection[Rollout], brief: Brief) -> str:
    """Each way to fail, with its count. The commonest comes first."""
    labels = FreeLabels(brief.task, brief.labels, brief.teacher)
    modes = Counter(labels.of(one, brief.train[one.case]) for one in rollouts if not one.passed)
    rows = [f"{count} {one_line(mode, 150)}" for mode, count in modes.most_common(MOST_ROWS)]
    rest = sum(count for _, count in modes.most_common()[MOST_ROWS:])
    return "\n".join(rows + [f"{rest} in {len(modes) - MOST_ROWS} other ways"] * bool(rest))


def case_lines(rollouts: Collection[Rollout], cases: Mapping[str, Case]) -> str:
    """Failures come first."""
    ordered = sorted(rollouts, key=lambda rollout: rollout.passed)
    chars = max(REQUEST_CHARS, min(4 * REQUEST_CHARS, ALL_REQUESTS_CHARS // max(len(ordered), 1)))
    requests = [cases[rollout.case].input for rollout in ordered]
    start = commonprefix(requests).rpartition(" ")[0]  # noqa: RUF071
    start *= len(start) >= LEAST_SHARED_CHARS and len(set(requests)) > 1
    lines = [f"Each request begins: {one_line(start, 4 * REQUEST_CHARS)}"] * bool(start)
    for rollout, request in zip(ordered, requests, strict=True):
        lines.append(_line(rollout, cases[rollout.case], one_line(request[len(start) :], chars)))
    return "\n".join(lines)


def effect_text(effect: Effect, most_ids: int | None = MOST_IDS) -> str:
    def listed(ids: tuple[str, ...]) -> str:
        shown = ", ".join(ids[:most_ids]) + ", ..." * (ids[:most_ids] != ids)
        return f"{len(ids)} ({shown})" if ids else "0"

    changes = f"fixed {listed(effect.fixed)} and broke {listed(effect.broken)}"
    return f"{changes} of {effect.compared} train cases"


def call_text(name: str, arguments: Json | str) -> str:
    if isinstance(arguments, dict):
        arguments = ", ".join(f"{key}={_value(value)}" for key, value in arguments.items())
    return f"{name}({arguments})"


def _line(rollout: Rollout, case: Case, request: str) -> str:
    done, score = rollout.trajectory, rollout.score
    parts = [f"{case.id} {score.value:.2g}", request]
    if rollout.passed:
        return " | ".join(parts)
    parts += _logged(done, case) if case.step_kind else _graded(rollout, case)
    if reason := reason_of_code(done):
        parts.append(one_line(reason, 3 * ANSWER_CHARS))
    if done.routes and done.routes[0].options:
        route = done.routes[0]
        parts.append(f"router {max(route.options.values()):.0%}" + ", model" * route.asked_model)
    return " | ".join(parts)


def _logged(done: Trajectory, case: Case) -> list[str]:
    """Where the tool is right, only the arguments that differ."""
    wanted = [(call["name"], call["arguments"]) for call in logged_calls(case)]
    made = [(call.name, call.arguments) for call in done.calls]
    match wanted, made:
        case [(name, dict(right))], [(other, dict(given))] if name == other and right != given:
            wanted = [(name, {k: v for k, v in right.items() if given.get(k) != v})]
            made = [("", {k: v for k, v in given.items() if right.get(k) != v})]
    want, got = (", ".join(call_text(*call) for call in calls) for calls in (wanted, made))
    got = got or done.answer or done.ending
    return [
        f"want {one_line(want or 'a text', ANSWER_CHARS)}",
        f"got {one_line(got, ANSWER_CHARS)}",
    ]


def _graded(rollout: Rollout, case: Case) -> list[str]:
    done, parts = rollout.trajectory, []
    if case.expected is not None:
        parts.append(f"want {as_text(case.expected)}")
    if (said := _last_said(done)) not in ("", done.answer):  # code may have acted on it
        parts.append(f"the model said {said}")
    if done.answer:
        parts.append(f"got {done.answer}")
    if names := Counter(call.name for call in done.calls if call.name != FINISH):
        parts.append("called " + ", ".join(f"{name} x{n}" for name, n in names.items()))
    if rollout.mode != WRONG_ANSWER and not reason_of_code(done):
        parts.append(str(rollout.mode))
    if rollout.score.feedback and case.expected is None:
        parts.append(rollout.score.feedback)
    return [one_line(part, ANSWER_CHARS) for part in parts]


def reason_of_code(done: Trajectory) -> str | None:
    """Why generated code ended the rollout, if it did."""
    if done.ending == "hook_crashed":
        return f"{done.ending}: {done.events[-1].text}"
    return done.failure if done.ending == HANDED_OVER else None


def _last_said(done: Trajectory) -> str:
    match [event for event in done.events if event.kind != "note"][-1:]:
        case [Event(kind="say", text=text)]:
            return text.strip()
        case [Event(name=name, arguments=dict(given))] if name == FINISH:
            return as_text(given.get("message", given))
    return ""


def _value(value: object) -> str:
    return repr(value) if isinstance(value, str) else as_text(value)
