"""Edits for logged steps. None of them forces a call, hides a tool or limits a reply."""

from collections.abc import Iterator

from harness_search.harness import edit as ops
from harness_search.harness.edit import Edit
from harness_search.harness.hooks import TrimResult
from harness_search.harness.schema import Example
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.miner.from_failures import LONG_RESULT_CHARS
from harness_search.search.proposers.miner.from_successes import (
    EXAMPLE_CHARS,
    NEAREST,
    idea,
    within,
)
from harness_search.search.proposers.miner.logged_hooks import hook_edits
from harness_search.search.proposers.miner.logged_turns import logged_examples

POOL_CHARS = 300_000


class LogMiner:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._mined: list[Edit] | None = None

    def edits(self, brief: Brief) -> Iterator[Edit]:
        if self._mined is None:
            examples = logged_examples(brief.train.values(), self._seed)
            self._mined = [*example_edits(examples), *hook_edits(brief)]
        yield from self._mined
        endings = {rollout.trajectory.ending for rollout in brief.shown}
        if "context_overflow" in endings:
            trim = ops.SetHook(name="trim", hook=TrimResult(max_chars=LONG_RESULT_CHARS // 2))
            yield from idea("trim long results", "long_context", "Long conversations fit.", [trim])
        if "cut_off" in endings:
            rule = ops.ChangeRules(add=("Be brief.",))
            yield from idea(
                "ask for short replies", "instruction_following", "Replies end.", [rule]
            )


def example_edits(examples: list[Example]) -> Iterator[Edit]:
    pool, fixed = within(examples, POOL_CHARS), within(examples, EXAMPLE_CHARS)
    if len(fixed) < len(pool):
        nearest = max(1, min(NEAREST, len(fixed)))
        yield from idea(
            f"show the {nearest} solved turns most like the conversation",
            "knowledge",
            "The model calls and speaks as the examples do at a similar point.",
            [ops.SetExamples(examples=pool, nearest=nearest)],
        )
    if fixed:
        yield from idea(
            f"show {len(fixed)} solved turns",
            "instruction_following",
            "The model calls and speaks as the examples do.",
            [ops.SetExamples(examples=fixed)],
        )
