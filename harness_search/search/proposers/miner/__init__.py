"""The proposer that needs no model: it derives edits from trajectories and train cases."""

from collections.abc import Iterator, Sequence
from itertools import chain

from harness_search.harness.edit import Edit
from harness_search.harness.schema import Example
from harness_search.search.conversations import are_steps
from harness_search.search.critic.review import Rejected, check_unscored_losses, review
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.brief import Brief, ProposerResult
from harness_search.search.proposers.miner.demonstrations import Demonstrations
from harness_search.search.proposers.miner.from_conversations import conversation_edits
from harness_search.search.proposers.miner.from_failures import edits_against
from harness_search.search.proposers.miner.from_logs import LogMiner
from harness_search.search.proposers.miner.from_successes import Imitation
from harness_search.search.proposers.rehearsal.play import undeclared
from harness_search.search.solutions import doubtful_write

OFFERS = 2


class Miner:
    """Offers its best guess first. An edit that failed is offered once more, on another parent."""

    def __init__(self, seed: int) -> None:
        self._demonstrations = Demonstrations()
        self._from_logs = LogMiner(seed)
        self._seed = seed
        self._reported: set[str] = set()

    def propose(self, brief: Brief) -> ProposerResult:
        writes, has_steps = Writes.of(brief), are_steps(brief.train.values())
        if has_steps:
            ideas = self._from_logs.edits(brief)
        elif brief.task.user:
            ideas = conversation_edits(brief, self._seed)
        else:
            ideas = self._from_solutions(brief, writes)
        tried = [attempt.edit.operations for attempt in brief.attempts]
        unlocked = (edit for idea in ideas if (edit := idea.without(brief.task.locked)))
        fresh = (edit for edit in unlocked if tried.count(edit.operations) < OFFERS)
        for edit in sorted(fresh, key=lambda edit: tried.count(edit.operations)):
            try:
                reviewed = review(edit, brief)
                check_unscored_losses(reviewed.apply(brief.harness), brief, writes)
                # A hook that changes no logged step may still refuse a right call later.
                return ProposerResult(reviewed, must_gain=has_steps and "hooks" in edit.parts)
            except Rejected:
                continue
        return ProposerResult(None, exhausted=True)

    def _from_solutions(self, brief: Brief, writes: Writes) -> Iterator[Edit]:
        solutions = self._demonstrations.gather(brief)
        writes.add_solutions(solutions)
        demos = self._trusted(solutions, brief, writes)
        imitation = Imitation(solutions, brief, writes, self._seed)
        return chain(imitation.edits(demos), edits_against(brief, demos))

    def _trusted(self, solutions: Sequence[Example], brief: Brief, writes: Writes) -> list[Example]:
        """The solutions that make the writes that their case is shown to need, and no others."""
        doubts = [doubtful_write(solution, writes) for solution in solutions]
        trusted = [one for one, doubt in zip(solutions, doubts, strict=True) if doubt is None]
        names = [] if brief.task.has_program else undeclared(brief.task)
        if names and (set(doubts) & set(names) or not any(demo.calls for demo in trusted)):
            self._report(
                brief,
                f"warning: the miner is short of examples, as it may not rehearse "
                f"{', '.join(names)}; declare each with @hs.tool(side_effects=False) if it is "
                "harmless, else with side_effects=True",
            )
        for name in sorted({doubt for doubt in doubts if doubt} - set(names)):
            self._report(
                brief,
                f"warning: the miner leaves out examples that might skip the write {name}; have "
                "the grader check its calls, or give the task a teacher's logs",
            )
        return trusted

    def _report(self, brief: Brief, line: str) -> None:
        if line not in self._reported:
            self._reported.add(line)
            brief.report(line)
