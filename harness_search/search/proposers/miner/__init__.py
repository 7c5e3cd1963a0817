"""The proposer that needs no model: it derives edits from trajectories and train cases."""

from collections.abc import Sequence
from dataclasses import replace

from harness_search.agents.rollout import Rollout
from harness_search.harness.edit import Edit
from harness_search.harness.schema import FITTED_PARTS, Example
from harness_search.search.conversations import are_steps
from harness_search.search.critic.review import Rejected, check_unscored_losses, review
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.brief import Brief, ProposerResult
from harness_search.search.proposers.miner.demonstrations import Demonstrations
from harness_search.search.proposers.miner.fitted_edits import FittedEdits, is_far_ahead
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
        self._fitted = FittedEdits(seed)
        self._seed = seed
        self._reported: set[str] = set()

    def propose(self, brief: Brief) -> ProposerResult:
        """A strategy shows only a few failures, so it reads the others before it gives up."""
        offer = self._first_offer(brief)
        if offer is None and (failures := _latest_failures(brief)):
            offer = self._first_offer(replace(brief, shown=failures))
        return offer or ProposerResult(None, exhausted=True)

    def _first_offer(self, brief: Brief) -> ProposerResult | None:
        writes, has_steps = Writes.of(brief), are_steps(brief.train.values())
        if has_steps or brief.task.user:
            ideas = self._from_conversations(brief, has_steps)
        else:
            ideas = self._from_solutions(brief, writes)
        tried = [attempt.edit.operations for attempt in brief.attempts]
        unlocked = (edit for idea in ideas if (edit := idea.without(brief.task.locked)))
        fresh = (edit for edit in unlocked if tried.count(edit.operations) < _offers(edit))
        for edit in sorted(fresh, key=lambda edit: tried.count(edit.operations)):
            try:
                reviewed = review(edit, brief)
                check_unscored_losses(reviewed.apply(brief.harness), brief, writes)
            except Rejected:
                continue
            # A hook that changes no logged step may still refuse a right call later.
            is_risky = has_steps and "hooks" in edit.parts
            return ProposerResult(reviewed, must_gain=is_risky or _is_fitted_again(edit, brief))
        return None

    def _from_conversations(self, brief: Brief, has_steps: bool) -> list[Edit]:
        ideas = self._from_logs.edits(brief) if has_steps else conversation_edits(brief, self._seed)
        if is_far_ahead(brief):
            ideas = (edit for edit in ideas if "examples" not in edit.parts)
        solved = len(brief.train if has_steps else brief.teacher)
        return self._fitted.around(list(ideas), brief, solved)

    def _from_solutions(self, brief: Brief, writes: Writes) -> list[Edit]:
        solutions = self._demonstrations.gather(brief)
        writes.add_solutions(solutions)
        demos = self._trusted(solutions, brief, writes)
        imitation = Imitation(solutions, brief, writes, self._seed)
        ideas = () if is_far_ahead(brief) else imitation.edits(demos)
        others = [*ideas, *edits_against(brief, demos)]
        return self._fitted.around(others, brief, len(demos), imitation.constraints(demos))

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


def _offers(edit: Edit) -> int:
    """A fitted part does the same on any parent."""
    return OFFERS if edit.parts.isdisjoint(FITTED_PARTS) else 1


def _is_fitted_again(edit: Edit, brief: Brief) -> bool:
    """Such an edit hands work back to the model, which costs tokens."""
    return brief.harness.router is not None and not edit.parts.isdisjoint(FITTED_PARTS)


def _latest_failures(brief: Brief) -> list[Rollout]:
    """Of the cases that failed when they last ran. A router's faults are not the model's."""
    is_routed = brief.harness.router is not None
    alike = (one for one in brief.earlier() if bool(one.trajectory.routes) == is_routed)
    return [one for one in {one.case: one for one in alike}.values() if not one.passed]
