"""Tunes the router and the tagger on the bank's folds. It takes no rollout."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from statistics import fmean
from typing import TYPE_CHECKING

from harness_search.common.data import Data, digest
from harness_search.harness.bank import NO_FOLD, Bank, Move
from harness_search.harness.fitted.arguments import FittedArguments
from harness_search.harness.fitted.features import Featurizer, Situation
from harness_search.harness.fitted.router import FittedRouter
from harness_search.harness.fitted_settings import Arguments, Router
from harness_search.search.solved_steps import whole_groups
from harness_search.task.exact import same
from harness_search.tools.toolset import ToolSpec

if TYPE_CHECKING:
    from optuna import Trial

ROUTER_STEPS, TAGGER_STEPS = 2000, 600
"""A larger bank is sampled."""
ROUTER_TRIALS, TAGGER_TRIALS, RANDOM_TRIALS = 12, 4, 4
ROUTER_WORK, TAGGER_WORK = 300_000, 300
"""Bounds the trials: their number, times the router's steps and moves, or the tagger's calls."""
MODEL_ACCURACY = 0.6
"""A guess at the model's, on the steps that are left to it. The race finds out."""
LEAST_LEFT = 0.1
"""The share of the steps that a threshold leaves to the model, at least."""
LONGEST_SHORTLIST, SHORTLIST_RECALL = 5, 0.9


@dataclass(frozen=True)
class Guess:
    """For one step, by a part that was fitted without it."""

    confidence: float
    rank: int | None
    """Of the right answer, from 0. None if it was not among the guesses."""
    loss: float
    """The squared error of the probabilities (Brier's score)."""


@dataclass(frozen=True)
class Tuned[S]:
    settings: S
    """With the threshold below which the model is likely to do better."""
    accuracy: float
    """Of deciding alone always."""
    constant_accuracy: float = 0.0
    """Of making the commonest move after each tool, and after a request."""


def tune_router(bank: Bank, seed: int) -> Tuned[Router]:
    bank = _sample(bank, ROUTER_STEPS)
    situations = [Situation.of(step.messages) for step in bank.steps]
    # No setting changes the features, so the trials share them.
    folds = [(rest, held, cache(Featurizer.of(rest).transform)) for rest, held in _folds(bank)]

    def guesses(settings: Router) -> Iterator[Guess]:
        for rest, held, transform in folds:
            router = FittedRouter(rest, settings, transform)
            found = router.probabilities([situations[at] for at in held])
            yield from map(_guess, found, (bank.moves[at] for at in held))

    def draw(trial: "Trial") -> Router:
        has_context = any(situation.context for situation in situations)
        return Router(
            penalty=_around(trial, "penalty", Router().penalty, 10),
            spelling=_around(trial, "spelling", Router().spelling, 4)
            if bank.embedding_model
            else 1,
            context=_around(trial, "context", Router().context, 3) if has_context else 1,
        )

    trials = min(ROUTER_TRIALS, ROUTER_WORK // (len(bank.steps) * len(set(bank.moves))))
    settings, found = _best(Router(), draw, guesses, trials, seed)
    threshold = _threshold(found)
    shortlist = _shortlist([guess for guess in found if guess.confidence < threshold])
    settings = settings.model_copy(update={"decide_above": threshold, "shortlist": shortlist})
    return Tuned(settings, _accuracy(found), _constant_accuracy(situations, bank.moves))


def tune_arguments(bank: Bank, tools: Mapping[str, ToolSpec], seed: int) -> Tuned[Arguments]:
    bank = _sample(bank, TAGGER_STEPS)

    def guesses(settings: Arguments) -> Iterator[Guess]:
        for rest, held in _folds(bank):
            fitted = FittedArguments.of(rest, settings)
            for step in (bank.steps[at] for at in held):
                for call in (call for call in step.calls if call.name in tools):
                    values, chance = fitted.suggestion(tools[call.name], step.messages)
                    is_right = same(call.arguments, values)
                    yield Guess(chance, 0 if is_right else None, (is_right - chance) ** 2)

    def draw(trial: "Trial") -> Arguments:
        return Arguments(penalty=_around(trial, "penalty", Arguments().penalty, 10))

    settings, found = _best(Arguments(), draw, guesses, _tagger_trials(bank), seed)
    return Tuned(settings.model_copy(update={"decide_above": _threshold(found)}), _accuracy(found))


def best_arguments(bank: Bank, tools: Mapping[str, ToolSpec], seed: int) -> Arguments:
    """For a caller with a threshold of its own: with one trial, there is then nothing to fit."""
    if _tagger_trials(_sample(bank, TAGGER_STEPS)) <= 1:
        return Arguments()
    return tune_arguments(bank, tools, seed).settings


def _tagger_trials(bank: Bank) -> int:
    calls = sum(len(step.calls) for step in bank.steps)
    return min(TAGGER_TRIALS, TAGGER_WORK // max(calls, 1))


def _best[S: Data](
    default: S,
    draw: Callable[["Trial"], S],
    guesses: Callable[[S], Iterator[Guess]],
    trials: int,
    seed: int,
) -> tuple[S, list[Guess]]:
    """The default is the first trial, and stands unless another gains more than one step."""
    tried = [(default, list(guesses(default)))]

    def objective(trial: "Trial") -> float:
        settings = draw(trial)
        tried.append((settings, list(guesses(settings))))
        return _merit(tried[-1][1])

    if trials > 1 and 0 < _accuracy(tried[0][1]) < 1:
        import optuna  # it sets a logger up

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=RANDOM_TRIALS)
        optuna.create_study(direction="maximize", sampler=sampler).optimize(objective, trials - 1)
    best = max(tried, key=lambda one: _merit(one[1]))
    return best if (_merit(best[1]) - _merit(tried[0][1])) * len(best[1]) > 1 else tried[0]


def _around(trial: "Trial", name: str, default: float, factor: float) -> float:
    """With two digits, for a person who reads the harness."""
    return float(f"{trial.suggest_float(name, default / factor, default * factor, log=True):.2g}")


def _merit(guesses: Sequence[Guess]) -> float:
    """On few cases accuracy alone is mostly chance, so the probabilities count too."""
    return _accuracy(guesses) - fmean([guess.loss for guess in guesses] or [0])


def _accuracy(guesses: Sequence[Guess]) -> float:
    return fmean([guess.rank == 0 for guess in guesses] or [0])


def _guess(chances: Mapping[Move, float], right: Move) -> Guess:
    loss = 1 - 2 * chances.get(right, 0) + sum(chance**2 for chance in chances.values())
    rank = list(chances).index(right) if right in chances else None
    return Guess(max(chances.values()), rank, loss)


def _threshold(guesses: Sequence[Guess]) -> float:
    """Every threshold can be scored from one set of guesses, so all are."""
    ordered = sorted(guesses, key=lambda guess: guess.confidence)
    gains = list(accumulate(MODEL_ACCURACY - (guess.rank == 0) for guess in ordered))
    choices = range(int(LEAST_LEFT * len(ordered)), len(ordered))
    last = max(choices, key=gains.__getitem__, default=None)
    return 1.0 if last is None else min(1.0, round(ordered[last].confidence + 0.005, 2) or 0.01)


def _shortlist(unsure: Sequence[Guess]) -> int:
    """The shortest that mostly holds the right move."""
    for length in range(2, LONGEST_SHORTLIST):
        held = sum(guess.rank is not None and guess.rank < length for guess in unsure)
        if held >= SHORTLIST_RECALL * len(unsure):
            return length
    return LONGEST_SHORTLIST


def _constant_accuracy(situations: Sequence[Situation], moves: Sequence[Move]) -> float:
    counts: defaultdict[str, Counter[Move]] = defaultdict(Counter)
    for situation, move in zip(situations, moves, strict=True):
        counts[situation.last_calls][move] += 1
    return sum(max(count.values()) for count in counts.values()) / len(moves)


def _folds(bank: Bank) -> Iterator[tuple[Bank, list[int]]]:
    """The bank without each fold, and the places of that fold's steps."""
    for fold in sorted(set(bank.folds) - {NO_FOLD}):
        if (rest := bank.without_fold(fold)).steps:
            yield rest, [at for at, own in enumerate(bank.folds) if own == fold]


def _sample(bank: Bank, most: int) -> Bank:
    if len(bank.steps) <= most:
        return bank
    shuffled = sorted(bank.steps, key=lambda step: digest(step.group or step.case or step.request))
    steps = whole_groups(shuffled, most) or tuple(shuffled[:most])
    return bank.model_copy(update={"steps": steps})
