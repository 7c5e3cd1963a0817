"""Harnesses in a SQLite file. A bank is stored and read once, however many of them share it."""

import json
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from harness_search.harness.bank import Bank
from harness_search.harness.schema import Harness
from harness_search.runs.records import from_json, to_json

VERSION = 2
"""Of a file that holds a harness of format version 2. Any other stays at version 1."""


class HarnessStore:
    def __init__(self, sql: Callable[..., Sequence[Any]]) -> None:
        self._sql = sql
        self._banks: WeakValueDictionary[str, Bank] = WeakValueDictionary()

    def dump(self, harness: Harness, *, to_serve: bool = False) -> str:
        """The text to store for it. Its bank is stored here."""
        words = {"train_words": harness.train_words} if to_serve and harness.train_words else {}
        if harness.format_version > 1 or words:
            self.upgrade()
        bank = harness.bank
        if bank and not self._sql("SELECT 1 FROM banks WHERE hash = ?", bank.hash):
            content = to_json(bank.model_dump(mode="json", exclude_defaults=True))
            self._sql("INSERT OR IGNORE INTO banks VALUES (?, ?)", bank.hash, content)
        if bank:
            self._banks.setdefault(bank.hash, bank)
        return to_json(harness.content() | words)

    def load(self, text: str) -> Harness:
        content = json.loads(text)
        if "bank" in content:
            content["bank"] = self._bank(content["bank"])
        return Harness.model_validate(content)

    def upgrade(self) -> None:
        """So that a release which lacks the new parts refuses the file, and does not misread it."""
        if self._sql("PRAGMA user_version")[0][0] < VERSION:
            self._sql("CREATE TABLE IF NOT EXISTS banks (hash TEXT PRIMARY KEY, content TEXT)")
            self._sql(f"PRAGMA user_version = {VERSION}")

    def _bank(self, name: str) -> Bank:
        if (bank := self._banks.get(name)) is None:
            ((content,),) = self._sql("SELECT content FROM banks WHERE hash = ?", name)
            bank = self._banks[name] = from_json(Bank, content)
        return bank
