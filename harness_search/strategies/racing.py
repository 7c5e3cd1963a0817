"""Racing: spend each rollout, and each proposal, where it is expected to gain the most.

docs/strategies.md explains it. A *rate* is accuracy gained per rollout spent.
"""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from harness_search.core.search import Candidate, Proposal, Propose, Steps, Try
from harness_search.strategies.belief import Belief, Node
from harness_search.strategies.edits import Edits
from harness_search.strategies.evidence import Array, Evidence
from harness_search.strategies.states import P

MAX_CASES = 200  # of each split: a search cannot afford to run more
MAX_BATCH = 8
TIE = 0.02
T = Counter()


class Racing:
    def __init__(self, train: Sequence[str], val: Sequence[str], seed: int) -> None:
        self.best: Candidate = ()
        self.best_score: float | None = None
        self._rng = rng = random.Random(seed)
        train, val = (rng.sample(split, min(len(split), MAX_CASES)) for split in (train, val))
        self._evidence = Evidence(train, val)
        self._tiebreak = np.array([1 + rng.random() / 1000 for _ in self._evidence.cases])
        self._raced_at: dict[tuple[Candidate, int], float] = {}
        self._misses: Counter[str | None] = Counter()
        self._exhausted: set[Candidate] = set()
        self._combined: set[int] = set()
        self._before_tie: Node | None = None
        self._price = 0.0
        self._record = 0.0
        self._stalled = 0.0

    def steps(self) -> Steps[str]:
        evidence = self._evidence
        yield from self._find_failures()
        if not evidence.train_failures:
            self.best_score = float(np.mean([result.score for result in evidence.results.values()]))
            return "validation is perfect" if self.best_score == 1 else "no train case fails"
        self._belief = Belief(evidence)
        self._edits = Edits(self._belief)
        self._move_to(self._belief.root)
        reason = yield from self._climb()
        self._head, self._before_tie = self._before_tie or self._head, None
        yield from self._economize()
        return reason

    def _find_failures(self) -> Steps[None]:
        """Run just enough cases to see a mode recur, train cases first."""
        evidence = self._evidence
        order = np.argsort(self._tiebreak - evidence.is_train / 4000).tolist()
        while order:
            size = (
                min(max(2, len(evidence.results) // 4), 4 * MAX_BATCH)
                if evidence.results
                else P["first"]
            )
            yield from self._run([evidence.next_try((), case) for case in order[:size]], "first")
            del order[:size]
            if any(
                evidence.cases_with(r.mode) >= P["rec"] for r in evidence.train_failures.values()
            ):
                return

    def _climb(self) -> Steps[str]:
        while not (yield from self._proves_perfect()):
            if P["full"] and self._head.candidate in self._exhausted:
                yield from self._take_stock()
            self._belief.refresh(self._head)
            self._move_to(self._head)
            losses = self._losses()
            target = self._choose_target(losses)
            exhausted = self._head.candidate in self._exhausted
            rate = (
                P["final"]
                if exhausted
                else P["rate"]
                * losses[target]
                * P["disc"] ** self._misses[target]
                / (self._price + P["race"])
            )
            rate = max(min(rate, P["cap"]), P["final"] * self._evidence.deterministic)
            if self._stalled >= (25 if self._evidence.deterministic else 75):
                return "accuracy has stopped rising"
            if (yield from self._review(losses, max(rate, 1e-4))):
                self._stalled += 0.5
            elif not exhausted:
                yield from self._propose(target, max(rate, 1e-4))
            elif not (yield from self._combine()):
                return "the proposer has no more edits"
        return "validation is perfect"

    def _losses(self) -> dict[str | None, float]:
        """The accuracy that is lost to each mode, and under None to all of them."""
        states = self._belief.states
        telling = self._evidence.telling(self._head.candidate)
        lost = self._head.states[telling].mean(axis=0) * np.maximum(
            states.value[0] - states.value, 0
        )
        modes = dict.fromkeys(outcome.mode for outcome in states.outcomes)
        return {mode: float(lost @ states.having(mode)) for mode in modes}

    def _choose_target(self, losses: dict[str | None, float]) -> str | None:
        evidence = self._evidence
        needed = 2 if self._price > 1 else 1
        seen = dict.fromkeys(result.mode for result in evidence.train_failures.values())
        modes = [
            mode
            for mode in seen
            if mode is not None and mode in losses and evidence.cases_with(mode) >= needed
        ]
        if sum(losses[mode] for mode in modes) <= losses[None] / 5:
            return None
        return max(modes, key=lambda mode: losses[mode] * P["disc"] ** self._misses[mode])

    def _propose(self, target: str | None, rate: float) -> Steps[None]:
        parent = self._head
        shown = yield from self._failures_to_show(target)
        proposal: Proposal
        [proposal] = yield [Propose(parent.candidate, shown, target, self._edits.verdicts(parent))]
        T["prop"] += 1
        if not self._edits.verdicts(parent):
            rate *= P["race"] / (P["race"] + self._evidence.in_rollouts(proposal.cost))
        self._price = self._evidence.in_rollouts(proposal.cost)
        self._stalled += 1
        self._misses[target] += 1
        if proposal.exhausted:
            self._exhausted.add(parent.candidate)
        if proposal.edit is None:
            return
        self._evidence.add_examples(proposal.edit, proposal.examples)
        self._edits.add(proposal.edit, target, [self._evidence.index[seen.case] for seen in shown])
        self._raced_at[parent.candidate, proposal.edit] = rate
        yield from self._race(self._edits.toggle(proposal.edit, parent), rate, why="race")
        if self._head is not parent:
            self._misses[target] = 0
            self._raced_at[self._head.candidate, proposal.edit] = rate
            T["adopt"] += 1
        yield from self._scout()

    def _failures_to_show(self, target: str | None) -> Steps[tuple[Try, ...]]:
        """A few failed train rollouts, of this harness if it has any. They cannot judge the edit."""
        evidence, head = self._evidence, self._head

        def failures() -> list[Try]:
            return [
                shown
                for shown, result in evidence.train_failures.items()
                if target in (None, result.mode)
            ]

        if P["fresh"] and all(shown.candidate != head.candidate for shown in failures()):
            chance = head.states @ self._belief.states.having(target) * evidence.is_train
            yield from self._run(self._pick(chance * (chance > 0.5), 1), "fresh")
        latest = {shown.case: shown for shown in failures()}
        fresh = [shown for shown in latest.values() if shown.candidate == head.candidate]
        pool = fresh or sorted(latest.values(), key=failures().index)[-3:]
        count = 3 if target is None else min(P["show"], max(1, evidence.cases_with(target) // 3))
        return tuple(self._rng.sample(pool, min(count, len(pool))))

    def _review(self, losses: dict[str | None, float], rate: float) -> Steps[bool]:
        """Race the likeliest mistake, in or out of the harness, if that beats the going rate."""
        head = self._head
        hopes = {
            edit: self._edits.hope(edit, head, losses.get(self._edits.target(edit), 0))
            for edit in self._edits
            if rate < self._raced_at.get((head.candidate, edit), np.inf) / 2
        }
        for edit in sorted(hopes, key=lambda edit: -hopes[edit]):
            if hopes[edit] < rate * P["aud"]:
                break
            self._raced_at[head.candidate, edit] = rate
            yield from self._race(
                self._edits.toggle(edit, head),
                rate,
                why="audit" if edit in head.candidate else "retry",
            )
            if self._head is not head:
                self._raced_at[self._head.candidate, edit] = rate
                T["flip"] += 1
                return True
        return False

    def _combine(self) -> Steps[bool]:
        """Some edits gain nothing alone. Try the harmless ones together, and build on a tie."""
        head = self._head
        spare = [
            edit
            for edit in self._edits
            if edit not in head.candidate and edit not in self._combined
        ]
        harmless = [edit for edit in spare if self._edits.gain(edit) > -2 * TIE]
        if not harmless:
            return False
        self._combined.update(harmless)
        self._before_tie = self._before_tie or head
        yield from self._race(
            self._edits.combine(harmless, head), P["final"], bonus=2 * TIE, why="combine"
        )
        return True

    def _economize(self) -> Steps[None]:
        """Toggle each edit that would make the harness clearly cheaper and no worse."""
        for edit in self._edits:
            move, inside = self._edits.latest(edit), edit in self._head.candidate
            assert move.parent
            sides = sorted(
                (move.candidate, move.parent.candidate), key=lambda side: (edit in side) != inside
            )
            no_worse = move.kinds @ (self._edits.gains(edit) * (1 if inside else -1) < TIE)
            if (self._evidence.saving(*sides) or 0) > 0.1 and no_worse > 0.1:
                head = self._head
                node = self._edits.toggle(edit, head)
                yield from self._race(
                    node, P["final"] / 4, bonus=-TIE / 2 if node is head else TIE / 2, why="thrift"
                )

    def _race(self, node: Node, rate: float, bonus: float = 0.0, why="") -> Steps[None]:
        """Run the two sides of a move while a rollout is worth more than `rate`; keep the better."""
        assert node.parent
        evidence, sides = self._evidence, (node.parent, node)
        bonus -= (-P["tie"] if evidence.deterministic and why != "thrift" else P["pen"]) * np.sign(len(node.candidate) - len(node.parent.candidate))
        T["n" + why] += 1
        while True:
            move = self._belief.update(node)
            gains = node.gains + bonus
            mean = node.kinds @ gains
            self._move_to(sides[int(mean > 0)])
            regret = node.kinds @ np.maximum(gains, 0) - max(mean, 0)
            told = move.information(np.sign(gains) * np.sqrt(abs(gains)))
            told *= [evidence.runnable(side.candidate) for side in sides]
            side, most = told.argmax(axis=0), told.max(axis=0) * self._tiebreak
            cases = np.argsort(-most)[:MAX_BATCH]
            worth = most[cases] * regret * P["vo"] > rate
            if not evidence.counts(node.candidate).any():  # no move is judged on its prior alone
                side[:], most = 1, told[1] * self._tiebreak
                cases = np.argsort(-most)[: P["minb"]]
                worth = most[cases] > 0
            elif worth[0]:
                worth = most[cases] * regret * P["vo"] > rate / 2
            cases = cases[worth]
            if not len(cases):
                return
            cases = cases[: max(P["minb"], 1 + np.searchsorted(most[cases].cumsum(), P["bf"]))]
            yield from self._run(
                [evidence.next_try(sides[side[c]].candidate, c) for c in cases], why
            )

    def _scout(self) -> Steps[None]:
        """Run the least known cases, to aim the next proposal: the dearer that is, the more."""
        evidence, head = self._evidence, self._head
        emission, states = self._belief.states.emission, head.states
        doubt = _entropy(states @ emission) - states @ _entropy(emission)
        count = P["dscout"] if evidence.deterministic else max(P["minscout"], round(P["scout"] * self._price))
        yield from self._run(self._pick(doubt, min(count, MAX_BATCH)), "scout")
        ran = np.flatnonzero(evidence.counts(head.candidate).any(axis=1)).tolist()
        while ran and evidence.wants_repeat:
            again = self._rng.sample(ran, min(3 if evidence.repeats == 2 else 2, len(ran)))
            yield from self._run([evidence.next_try(head.candidate, case) for case in again], "repeat")

    def _take_stock(self) -> Steps[None]:
        """The last decisions rest on measured cases, not on inferred ones."""
        evidence = self._evidence
        unrun = ~evidence.counts(self._head.candidate).any(axis=1) & ~evidence.is_train
        for _ in range(3):
            yield from self._run(self._pick(unrun * (1.01 - self._head.states[:,0]), MAX_BATCH), "stock")
            unrun &= ~evidence.counts(self._head.candidate).any(axis=1)

    def _proves_perfect(self) -> Steps[bool]:
        """While a promising harness has failed nothing, run the cases that could refute it."""
        evidence, head = self._evidence, self._head
        needed = evidence.telling(head.candidate)
        if evidence.deterministic and (~evidence.is_train).sum() >= 2 * MAX_BATCH:
            needed &= ~evidence.is_train
        while not (counts := evidence.counts(head.candidate))[needed, 1:].any():
            if counts[needed, 0].all():
                self.best, self.best_score, self._before_tie = head.candidate, 1.0, None
                return True
            self._belief.refresh(head)
            if self._belief.accuracy(head) < 0.8 and head.candidate not in self._exhausted:
                break
            risk = (1.01 - head.states[:, 0]) * needed * (counts[:, 0] == 0)
            yield from self._run(self._pick(risk, max(2, int(counts.sum()) // 2)), "perfect")
        return False

    def _pick(self, worth: Array, count: int) -> list[Try]:
        """Rollouts of the current harness on the cases that are worth the most."""
        candidate = self._head.candidate
        worth = worth * self._tiebreak * self._evidence.runnable(candidate)
        cases = np.argsort(-worth)[: min(count, 4 * MAX_BATCH)]
        return [self._evidence.next_try(candidate, case) for case in cases if worth[case] > 0]

    def _move_to(self, node: Node) -> None:
        self._head, accuracy = node, self._belief.accuracy(node)
        if self._before_tie and accuracy < self._belief.accuracy(self._before_tie) + TIE:
            node = self._before_tie
            accuracy = self._belief.accuracy(node)
        self.best, self.best_score = node.candidate, accuracy
        if accuracy > self._record + TIE / 2:
            self._record, self._stalled = accuracy, 0

    def _run(self, batch: list[Try], why) -> Steps[None]:
        if batch:
            results = yield batch
            T[why] += len(batch)
            T["batches"] += 1
            for request, result in zip(batch, results, strict=True):
                self._evidence.add(request, result)


def _entropy(chances: Array) -> Array:
    entropy: Array = -np.vecdot(chances, np.log(chances))
    return entropy
