"""What a version changes: a search's operations and, unlike those, the bank."""

import json
from typing import Literal

from pydantic import field_serializer

from harness_search.common.data import Data
from harness_search.harness.bank import Bank
from harness_search.harness.difference import operations_between
from harness_search.harness.edit import Operation
from harness_search.harness.schema import Harness
from harness_search.runs.records import from_json, to_json


class SetBank(Data):
    op: Literal["set_bank"] = "set_bank"
    bank: Bank | None

    @field_serializer("bank")
    def _as_hash(self, bank: Bank | None) -> str | None:
        return bank.hash if bank else None

    @property
    def part(self) -> str:
        return "bank"

    @property
    def parts(self) -> set[str]:
        return {self.part}

    def apply(self, harness: Harness) -> Harness:
        return harness.model_copy(update={"bank": self.bank})


type Change = Operation | SetBank
type Changes = tuple[Change, ...]


def changes_between(old: Harness, new: Harness) -> Changes:
    bank = [SetBank(bank=new.bank)] if old.bank != new.bank else []
    return (*operations_between(old, new), *bank)


def apply_changes(harness: Harness, changes: Changes) -> Harness:
    for change in changes:
        harness = change.apply(harness)
    return harness


def read_changes(text: str, result: Harness) -> Changes:
    """As they were stored. `result` is the harness that they gave, which has the bank."""
    return tuple(
        SetBank(bank=result.bank) if one["op"] == "set_bank" else from_json(Operation, to_json(one))
        for one in json.loads(text)
    )
