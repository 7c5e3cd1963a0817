"""The miner's free edits, and then the meta-agent on their result."""

from harness_search.search.proposers.brief import Brief, Proposer, ProposerResult

MINERS_SHARE = 0.5
"""Of the search's limits."""
MOST_FAILED = 4
"""The miner's edits of one harness. It offers its best guesses first."""


class MinerFirst:
    def __init__(self, miner: Proposer, meta: Proposer) -> None:
        self._miner, self._meta = miner, meta

    def propose(self, brief: Brief) -> ProposerResult:
        if _is_miners_turn(brief) and (offer := self._miner.propose(brief)).edit:
            return offer
        if brief.is_outdated:  # the model is not paid to edit a harness that is about to change
            return ProposerResult(None)
        if brief.attempts and not (brief.ties_have_ended or _model_was_asked(brief)):
            return ProposerResult(None, ends_ties=True)
        return self._meta.propose(brief)


def _model_was_asked(brief: Brief) -> bool:
    return bool(brief.declined) or any(attempt.by_model for attempt in brief.attempts)


def _is_miners_turn(brief: Brief) -> bool:
    if brief.ties_have_ended or _model_was_asked(brief):
        return False
    current = brief.harness.hash
    failed = sum(attempt.parent_hash == current for attempt in brief.attempts)
    return failed < MOST_FAILED and brief.spent < MINERS_SHARE
