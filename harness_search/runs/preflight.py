"""Tells a serving fault from a weak model, and says how many proposals the limits buy.

A search hands over its own first rollouts. A wrong key or a truncated prompt has stopped those
already, so what is left to find is a server that answers, and spoils the answers.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean

from harness_search.agents.rollout import Rollout
from harness_search.common.data import Json
from harness_search.common.errors import HarnessSearchError, one_line
from harness_search.harness.schema import Harness
from harness_search.models.exchange import Request
from harness_search.models.usage import Usage
from harness_search.models.wire.calls_in_text import CALL_TAG
from harness_search.models.wire.server_hints import CONTEXT, TEMPLATE, TOOL_PARSER
from harness_search.runs.roles import BASELINE, META, MODEL
from harness_search.runs.run import Job, Run, Spoilt, Subject
from harness_search.task.case import Case

PROBES = 3
MAX_REVIEWED = 8
FEW_PROPOSALS, MANY_PROPOSALS = 5, 200
# Rough figures for one proposal: it is tried on a few cases, and some go on to validation.
SCREENING_ROLLOUTS = 6
VALIDATED_SHARE = 1 / 3
PROPOSAL_USAGE = Usage(input_tokens=25_000, output_tokens=1_500)

MODEL_UNUSED = (
    "the agent's program never called the run's model, so its score says nothing of that model; "
    "have it use the address and key that it is given"
)
_QUESTION = (
    "Leave that aside. Write the word pine in capitals, then the names of any tools you have."
)
_ENDINGS = {
    "context_overflow": f"overflowed the context; {CONTEXT}",
    "cut_off": "was cut off; raise max_tokens in the model's settings, or turn its thinking off",
    "no_reply": f"ended on empty replies; {TOOL_PARSER}",
}


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    """Certain faults."""
    warnings: list[str] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)
    proposals: int | None = None
    """About how many the limits buy. None if nothing limits them."""
    spent_usd: float | None = 0.0

    def as_json(self) -> Json:
        return asdict(self) | {"repairs": dict(self.repairs)}


class Preflight:
    def __init__(self, run: Run, train: Sequence[Case], val: int, test_rollouts: int) -> None:
        """`val` is a number of cases, and `test_rollouts` is for one harness."""
        self.found = Findings()
        self.has_reviewed = False
        self._run, self._train = run, train
        self._val = val
        self.plan_test(test_rollouts)
        self._each = SCREENING_ROLLOUTS + VALIDATED_SHARE * val

    def plan_test(self, test_rollouts: int) -> None:
        self._fixed = self._val + test_rollouts * (2 + (BASELINE in self._run.models))

    def check(self, harness: Harness) -> Findings:
        """For a command that has no rollouts of its own."""
        run = self._run
        jobs = [Job(Subject(harness), case) for case in self._train[:PROBES]]
        try:
            self.weigh_rollouts()
            if META in run.models:
                asked = [{"role": "user", "content": self._train[0].input}]
                request = Request(asked, settings={"max_tokens": 16})
                run.client.ask(run.models[META], request, role=META, scope="preflight")
            self.found.problems += [str(one.mode) for one in run.measure(jobs) if one.score is None]
            self.review(jobs)
            self.found.warnings += run.tool_crashes.warnings().values()
        except HarnessSearchError as error:
            self.found.problems.append(str(error))
        self.found.spent_usd = run.ledger.spent_usd
        return self.found

    def weigh_rollouts(self) -> None:
        if limit := self._run.limits.max_rollouts:
            self._estimate(f"--max-rollouts {limit}", (limit - self._fixed) / self._each)

    def review(self, jobs: Sequence[Job]) -> None:
        """Look at finished rollouts of the starting harness. Raises Spoilt on a certain fault."""
        self.has_reviewed = True
        rollouts = [one for job in jobs[:MAX_REVIEWED] if (one := self._run.rollout(job))]
        if not rollouts:
            return
        reached = any(one.trajectory.usage.calls or one.trajectory.routes for one in rollouts)
        if self._run.task.has_program and not reached:
            raise Spoilt(f"{MODEL_UNUSED}, then start a new run")
        self.found.scores = [one.score.value for one in rollouts]
        for one in rollouts:
            self.found.repairs.update(one.trajectory.repairs)
        if not any(one.passed for one in rollouts) and (fault := self._likely_fault(rollouts)):
            self._warn(fault)
        self._estimate_from_budget(
            fmean((r.trajectory.usage.cost_usd or 0) + r.judge_usd for r in rollouts)
        )

    def _likely_fault(self, failed: Sequence[Rollout]) -> str | None:
        trajectories = [one.trajectory for one in failed]
        endings = {one.ending for one in trajectories}
        if len(endings) == 1 and (cause := _ENDINGS.get(endings.pop())):
            return f"each of the first {len(failed)} rollouts {cause}"
        if not self._run.task.specs or any(one.calls for one in trajectories):
            return None
        if any(CALL_TAG.search(one.answer) for one in trajectories):
            return f"the model writes calls that the server does not read; {TOOL_PARSER}"
        return self._probe_tools()

    def _probe_tools(self) -> str | None:
        """One train case with and without a tool. A dropped tool leaves the prompt as it was."""
        run, model = self._run, self._run.models[MODEL]
        spec = next(iter(run.task.specs.values()))
        asked = [{"role": "user", "content": f"{one_line(self._train[0].input)}\n\n{_QUESTION}"}]
        without, with_tool = (
            run.client.ask(model, Request(asked, tools), role=MODEL, scope="preflight")
            for tools in ((), [{"type": "function", "function": spec.as_function()}])
        )
        if with_tool.tool_calls or (spec.name in with_tool.text and spec.name not in without.text):
            return None
        if without.is_estimated or without.usage.input_tokens != with_tool.usage.input_tokens:
            unknown = f"the model called no tool; if it should be able to, {TEMPLATE}"
            return unknown if without.is_estimated else None
        # Some proxies count the messages alone, so it takes a model that plainly reads the prompt.
        if without.text == with_tool.text and "PINE" in with_tool.text:
            raise Spoilt(
                f"{model.label} never shows the model its tools; {TEMPLATE}, then start a new run"
            )
        return f"the model called no tool, and tools add no tokens to its prompt; {TEMPLATE}"

    def _estimate_from_budget(self, rollout_usd: float) -> None:
        run = self._run
        price = run.client.admit(run.models[META]).price if META in run.models else None
        each_usd = self._each * rollout_usd + (price.cost(PROPOSAL_USAGE) if price else 0.0)
        if each_usd and (budget_usd := run.ledger.budget_usd):
            left_usd = budget_usd - self._fixed * rollout_usd
            self._estimate(f"--budget-usd {budget_usd:g}", left_usd / each_usd)

    def _estimate(self, limit: str, proposals: float) -> None:
        count = max(0, round(proposals))
        if self.found.proposals is not None and self.found.proposals <= count:
            return
        self.found.proposals = count
        buys = f"{limit} buys about {count} proposal{'s' * (count != 1)}"
        if count < FEW_PROPOSALS:
            self._warn(
                f"{buys} beside validation and the final test; raise it, or take fewer cases "
                "with --limit"
            )
        elif count < MANY_PROPOSALS:
            self._run.report(f"{buys}.")

    def _warn(self, text: str) -> None:
        self.found.warnings.append(text)
        self._run.report(f"warning: {text}")
