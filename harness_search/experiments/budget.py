"""One hard budget over many runs. Spending is read from their journals, so a resume counts it."""

from pathlib import Path

from harness_search.common.errors import BudgetExhausted
from harness_search.models.ledger import DEFAULT_BUDGET_USD
from harness_search.runs.journal import FILE, Journal


class Budget:
    def __init__(self, root: Path, total_usd: float | None) -> None:
        self.is_default = total_usd is None
        self.total_usd = DEFAULT_BUDGET_USD if total_usd is None else total_usd
        self._spent: dict[Path, float] = {}
        for file in root.glob(f"*/*/**/{FILE}"):
            with Journal(file.parent) as journal:  # it also completes one that a kill left empty
                self._spent[file.parent] = _total(journal)

    @property
    def spent_usd(self) -> float:
        return sum(self._spent.values())

    def spent_beside(self, folder: Path) -> float:
        return sum(usd for other, usd in self._spent.items() if other != folder)

    def count(self, folder: Path) -> None:
        """Call it whenever the run in this folder may have spent."""
        if (folder / FILE).exists():
            with Journal.reading(folder) as journal:
                self._spent[folder] = _total(journal)

    def allowance(self, folder: Path) -> float | None:
        """What the run in this folder may spend in all: what the other runs have left over."""
        if self.is_default and not self.spent_usd:
            return None  # only a judge could be billed, and the run's own default covers it
        return max(0.0, self.total_usd - self.spent_beside(folder))

    def exhausted(self, purpose: str) -> BudgetExhausted:
        return BudgetExhausted(
            f"${self.spent_usd:.4f} of the budget of ${self.total_usd:g} is spent, and the rest "
            f"does not cover {purpose}; raise --budget-usd"
        )


def _total(journal: Journal) -> float:
    return sum(usd or 0.0 for usd in journal.spending().values())
