"""Builds the harness that a strategy names by the numbers of its edits."""

from harness_search.common.data import digest
from harness_search.harness.edit import Candidate, apply_all
from harness_search.harness.pruning import pruned
from harness_search.harness.schema import Harness
from harness_search.runs import entries
from harness_search.runs.run import Run, Subject
from harness_search.search.banks import Banks
from harness_search.search.critic.review import Rejected, check_unscored_losses
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.brief import Brief, PastEdit


class Candidates:
    """An edit that was safe on its parent may not be in another combination: a filter that offers
    only a generated tool hides the write behind it, once the edit that made the tool is dropped.
    """

    def __init__(self, run: Run, first_brief: Brief, banks: Banks) -> None:
        """`first_brief` holds the starting harness."""
        self.attempts: list[PastEdit] = []
        """The edits so far, by number."""
        self._run, self.first_brief, self._banks = run, first_brief, banks
        self._built: dict[Candidate, tuple[Candidate, Subject]] = {}

    def subject(self, candidate: Candidate) -> Subject:
        return self._build(candidate)[1]

    def applied(self, candidate: Candidate) -> Candidate:
        """Its edits, without any that would lose a write or a label in this combination."""
        return self._build(candidate)[0]

    def without_bank(self, candidate: Candidate) -> Harness:
        """What proposers read and edit."""
        return self._harness(self.applied(candidate))

    def _build(self, candidate: Candidate) -> tuple[Candidate, Subject]:
        if candidate not in self._built:
            applied = candidate
            if not self._is_safe(candidate):
                applied = ()
                for number in candidate:
                    if self._is_safe((*applied, number)):
                        applied += (number,)
            subject = Subject(self._banks.attached(self._harness(applied)))
            for name in {candidate, applied}:
                self._built[name] = applied, subject
                self._run.journal.record(entries.Tried(name, subject.hash))
        return self._built[candidate]

    def _harness(self, candidate: Candidate) -> Harness:
        edits = (self.attempts[number].edit for number in candidate)
        return pruned(apply_all(self.first_brief.harness, edits), self._run.task.specs)

    def _is_safe(self, candidate: Candidate) -> bool:
        """The verdict is stored: a resumed search has less evidence, and must choose the same."""
        if not candidate:
            return True
        harness, journal = self._harness(candidate), self._run.journal
        note = f"safe/{digest(harness.hash, journal.note('code'))}"
        if (is_safe := journal.note(note)) is None:
            try:
                check_unscored_losses(harness, self.first_brief, Writes.of(self.first_brief))
                is_safe = True
            except Rejected:
                is_safe = False
            journal.set_note(note, is_safe)
        return bool(is_safe)
