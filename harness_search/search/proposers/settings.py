"""Tunes a harness's numbers with optuna: examples, trim lengths, condenser size, temperature."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from harness_search.harness import edit as ops
from harness_search.harness.edit import Edit, Operation
from harness_search.harness.hooks import TrimResult
from harness_search.harness.schema import Condenser, Decoding, Harness
from harness_search.search.critic.review import Rejected, review
from harness_search.search.proposers.brief import Brief, ProposerResult

TRIALS = 12
RANDOM_TRIALS = 4
COST_WEIGHT = 0.05
"""The accuracy that a harness of twice the cost must gain to be as good."""


@dataclass(frozen=True)
class _Knob:
    name: str
    low: int
    high: int
    set: Callable[[int], Operation]


class SettingsTuner:
    """The ranges come from the starting harness. It keeps no state: each call rebuilds the study
    from how the earlier edits fared, so a resumed run draws the same values."""

    def __init__(self, start: Harness, seed: int) -> None:
        self._knobs, self._seed = list(_knobs(start)), seed

    def propose(self, brief: Brief) -> ProposerResult:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        knobs = [k for k in self._knobs if k.set(k.low).parts.isdisjoint(brief.task.locked)]
        if not knobs or len(brief.attempts) >= TRIALS:
            return ProposerResult(None, exhausted=True)
        space: dict[str, Any] = {
            knob.name: optuna.distributions.IntDistribution(knob.low, knob.high) for knob in knobs
        }
        seed = (self._seed * 1000 + brief.number) % 2**32
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        measured = [attempt for attempt in brief.attempts if attempt.score is not None]
        cheapest = min((attempt.cost for attempt in measured), default=0.0) or 1.0
        for attempt in measured:
            value = (attempt.score or 0.0) - COST_WEIGHT * attempt.cost / cheapest
            params = _values_in(attempt.edit)
            study.add_trial(
                optuna.trial.create_trial(params=params, distributions=space, value=value)
            )
        for _ in range(TRIALS):
            values = study.ask(space).params
            edit = Edit(
                summary=", ".join(f"{name} = {value}" for name, value in values.items()),
                failure_class="long_context",
                prediction="These settings are more accurate, or cheaper and no worse.",
                operations=tuple(knob.set(values[knob.name]) for knob in knobs),
            )
            try:
                return ProposerResult(review(edit, brief), must_gain=True)
            except Rejected:
                continue
        return ProposerResult(None, exhausted=True)


def _values_in(edit: Edit) -> dict[str, int]:
    pairs = (part.split(" = ") for part in edit.summary.split(", "))
    return {name: int(value) for name, value in pairs}


def _knobs(start: Harness) -> Iterator[_Knob]:
    def temperature(tenths: int) -> Operation:
        return ops.SetDecoding(decoding=Decoding(temperature=tenths / 10))

    def examples(count: int) -> Operation:
        if start.nearest_examples and count:
            return ops.SetExamples(examples=start.examples, nearest=count)
        return ops.SetExamples(examples=start.examples[len(start.examples) - count :])

    def condenser(steps: int) -> Operation:
        kind = start.condenser.kind if start.condenser else "window"
        sized = Condenser(kind=kind, max_steps=steps, keep_steps=max(1, steps // 3))
        return ops.SetCondenser(condenser=sized)

    def trim(name: str, hook: TrimResult) -> Callable[[int], Operation]:
        return lambda chars: ops.SetHook(
            name=name, hook=TrimResult(max_chars=chars, tools=hook.tools)
        )

    yield _Knob("temperature in tenths", 0, 10, temperature)
    if start.examples:
        most = min(len(start.examples), 3 * (start.nearest_examples or len(start.examples)))
        yield _Knob("examples", 0, most, examples)
    if start.condenser:
        yield _Knob("condenser steps", 2, 2 * start.condenser.max_steps, condenser)
    for name, hook in sorted(start.hooks.items()):
        if isinstance(hook, TrimResult):
            yield _Knob(
                f"{name} characters",
                max(20, hook.max_chars // 8),
                2 * hook.max_chars,
                trim(name, hook),
            )
