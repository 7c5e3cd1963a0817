"""The best method that uses no language model, which a search shows beside its result."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from harness_search.common.errors import HarnessSearchError
from harness_search.harness.bank import Move
from harness_search.harness.fitted_settings import Arguments, Router
from harness_search.harness.schema import Harness
from harness_search.harness.searched_for import SearchedFor
from harness_search.models.embeddings import EmbeddingUnavailable
from harness_search.runs import outputs
from harness_search.runs.entries import Plan
from harness_search.runs.no_model import left_out, measure_no_model, why_unmeasurable
from harness_search.runs.results import Measurement, NoModel
from harness_search.runs.run import Run
from harness_search.task.case import Case
from harness_search.task.session import Ungraded


def without_model(
    measured: Mapping[str, Measurement],
    *,
    run: Run,
    start: Harness,
    best: Harness,
    with_bank: Callable[[Harness], Harness],
    cases: Sequence[Case],
    searched_for: SearchedFor | None,
    seed: int,
) -> NoModel | None:
    """None unless the cases expect labels or calls."""
    if not run.journal.entries(Plan)[0].classes:
        return None
    if why := why_unmeasurable(run.task):
        return left_out(run, why)
    run.report(activity="measuring a router with no model")
    # The best one's hooks still guard its calls, but no solved step calls a tool that it added.
    base = start if best.code.tools or best.subagents else best
    save = partial(
        outputs.save_best,
        run.folder,
        searched_for=searched_for,
        journal=run.journal,
        name=outputs.NO_MODEL,
    )
    try:
        if harness := _deciding_alone(run, base, with_bank, seed):
            return measure_no_model(run, harness, cases, measured, save)
    except (HarnessSearchError, EmbeddingUnavailable, Ungraded) as error:
        return left_out(run, str(error))  # the search's own result stands
    return left_out(run, "no solved case shows a call, or a label that is the whole answer")


def _deciding_alone(
    run: Run, base: Harness, with_bank: Callable[[Harness], Harness], seed: int
) -> Harness | None:
    """A part that the search has not set is tuned by cross-validation."""
    bank = with_bank(base.model_copy(update={"router": Router()})).bank
    if bank is None or set(bank.moves) <= {Move()}:
        return None
    from harness_search.search.proposers.miner import cross_validation  # slow to import

    parts: dict[str, Router | Arguments] = {
        "router": base.router or cross_validation.tune_router(bank, seed).settings
    }
    if any(step.calls for step in bank.steps):
        tune = partial(cross_validation.tune_arguments, bank, run.task.specs, seed)
        parts["arguments"] = base.arguments or tune().settings
    always = {name: part.model_copy(update={"decide_above": 0.0}) for name, part in parts.items()}
    return base.model_copy(update={"bank": bank, **always})
