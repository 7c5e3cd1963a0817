"""Turns whatever a task names as its cases or its teacher into records."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from os import PathLike
from pathlib import Path
from urllib.parse import parse_qsl

from harness_search.common.errors import BadInput, HarnessSearchError, describe
from harness_search.common.limits import MAX_CASES, check_count
from harness_search.task.inputs.files import read_file
from harness_search.task.inputs.log_forms import as_logs
from harness_search.task.inputs.messages import is_conversation
from harness_search.task.inputs.record import FIELDS, Record, listed
from harness_search.task.task import Task


@dataclass(frozen=True)
class RecordSource:
    name: str
    records: list[Record]
    columns: Mapping[str, str]
    """The fields that the user pointed at another column, as in `?input=question`."""
    system: str | None = None
    """What becomes of the system prompts of logs: "input" or "drop"."""
    dropped: Mapping[str, int] = field(default_factory=dict)
    """How many records were left out, by the reason."""


def read_source(task: Task, attribute: str) -> RecordSource:
    """Read `task.cases` or `task.teacher`."""
    given = getattr(task, attribute)
    name = f"the {attribute} of {task.name}"
    options: dict[str, str] = {}
    try:
        source = given(task.case_seed) if callable(given) else given
        if isinstance(source, str | PathLike):
            name, options = _address(str(source), task.folder)
            stream = _from_address(name, options)
        else:
            stream = _from_objects(source, name)
        records = list(islice(stream, MAX_CASES + 1))
    except HarnessSearchError:
        raise
    except (Exception, SystemExit) as error:  # the user's own generator
        raise BadInput(f"fix {name}: {describe(error)}") from error
    check_count(len(records), name)
    values = [record.value for record in records]
    if hasattr(given, "__next__"):  # it can be read only once, and a run reads it again
        object.__setattr__(task, attribute, values)
    if not records:
        raise BadInput(f"{name}: there are no cases; add rows with an `input`")
    if is_conversation(values, options.get("input", "input")):
        records = [Record(name, values)]
    columns = {key: options[key] for key in FIELDS if key in options}
    records = as_logs(records, options)
    dropped = Counter(record.dropped for record in records if record.dropped)
    if not (records := [record for record in records if not record.dropped]):
        counts = "; ".join(f"{count} {kind}" for kind, count in dropped.items())
        raise BadInput(f"{name}: everything is left out ({counts}); add logs with their messages")
    return RecordSource(name, records, columns, options.get("system"), dropped)


def _address(source: str, folder: Path) -> tuple[str, dict[str, str]]:
    address, _, query = source.rpartition("?")
    if not address or "=" not in query:
        address, query = source, ""
    if not address.startswith("hf://"):
        address = str(folder / Path(address).expanduser())
    options = dict(parse_qsl(query, keep_blank_values=True))
    known = (*FIELDS, "messages", "keep", "system", "config" if _is_data_set(address) else "sheet")
    if unknown := options.keys() - known:
        raise BadInput(f"{source}: there is no option {min(unknown)!r}; use {listed(known)}")
    if options.get("system", "drop") not in ("input", "drop"):
        raise BadInput(f"{source}: write system=input or system=drop")
    return address, options


def _is_data_set(address: str) -> bool:
    return address.startswith("hf://") or Path(address).is_dir()


def _from_address(address: str, options: dict[str, str]) -> Iterable[Record]:
    input_column = options.get("messages") or options.get("input", "input")
    if not _is_data_set(address):
        return read_file(Path(address), input_column, options.get("sheet"))
    from harness_search.task.inputs.hub import read_hub

    name = address.removeprefix("hf://datasets/").removeprefix("hf://")
    # Of a data set, `split` names the part to take, and no column.
    return read_hub(name, input_column, options.get("config"), options.pop("split", None))


def _from_objects(source: object, name: str) -> Iterable[Record]:
    if type(source).__module__.startswith("datasets."):
        from harness_search.task.inputs.hub import read_dataset

        return read_dataset(source, name)
    if hasattr(source, "columns") and hasattr(source, "to_dict"):  # a pandas frame
        source = source.to_dict("records")
    if not isinstance(source, Iterable) or isinstance(source, Mapping | bytes):
        raise BadInput(
            f"{name} cannot be a {type(source).__name__}; give a path, hf://owner/name, a list "
            "of dicts, a datasets.Dataset, or a function of a seed that returns one"
        )
    return (Record(f"{name}, item {number}", value) for number, value in enumerate(source, 1))
