"""Finds a label that a harness rules out by its choices, schemas or patterns."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from harness_search.common.data import Json, as_text
from harness_search.common.json_schema import violation
from harness_search.harness.hooks import CheckArgument, StopCheck, matches
from harness_search.harness.schema import Harness
from harness_search.search.proposers.brief import Brief
from harness_search.task.labels import ITEM, Field, by_field, leaves, parsed

BASES = 50
"""How many train answers are tried, to find one that a constraint admits."""

type Admits = Callable[[Any], bool]


def newly_ruled_out(edited: Harness, brief: Brief) -> str | None:
    """A label that the brief's harness allows and `edited` does not, with what forbids it."""
    cases = (case for case in brief.train.values() if not case.step_kind)
    answers = [parsed(case.expected) for case in cases if case.expected is not None]
    labels = by_field(brief.labels)
    # Answers that seldom repeat are not labels, but those of the train cases must stay possible.
    labels.setdefault((), [answer for answer in answers if not isinstance(answer, dict | list)])
    for field, values in labels.items():
        before = {as_text(value) for value, _ in _ruled_out(brief.harness, field, values, answers)}
        for value, cause in _ruled_out(edited, field, values, answers):
            if as_text(value) not in before:
                where = f" for {'.'.join(field)}" if field else ""
                return f"{cause} rules out the answer {as_text(value)[:80]!r}{where}"
    return None


def _ruled_out(
    harness: Harness, field: Field, values: Sequence[Any], answers: Sequence[Any]
) -> Iterator[tuple[Any, str]]:
    """A test that admits none of the whole answers is about something else, and is passed over."""
    for cause, admits in _tests(harness, field, values, answers):
        refused = [value for value in values if not admits(value)]
        if len(refused) < len(values) or field:
            yield from ((value, cause) for value in refused)


def _tests(
    harness: Harness, field: Field, values: Sequence[Any], answers: Sequence[Any]
) -> Iterator[tuple[str, Admits]]:
    constraint = harness.decoding.answer_constraint
    whole: dict[str, Admits] = {"the answer's constraint": _fits(constraint)} if constraint else {}
    lists = {"the answer's constraint": list(_enums(constraint))}
    lists |= {f"the tool {n}": list(_enums(s.parameters)) for n, s in harness.code.specs.items()}
    for name, hook in harness.hooks.items():
        if isinstance(hook, StopCheck) and not field:
            lists[f"the hook {name}"] = [list(hook.called_any)]
        if isinstance(hook, StopCheck | CheckArgument) and hook.pattern:
            if isinstance(hook, StopCheck):
                whole[f"the hook {name}"] = _matches(hook.pattern)
            if spelt := _spelt_out(hook.pattern, values):
                yield f"the hook {name}", spelt
    for cause, admits in whole.items():
        if in_field := _in_field(admits, field, answers):
            yield cause, in_field
    # The label may be written in another case, or be only a part of what is constrained.
    known = {_folded(value) for value in values if isinstance(value, str)}
    for cause, enums in lists.items():
        for enum in enums if known else ():
            listed = set(map(_folded, enum))
            if 2 * len(listed & known) > len(listed) and not _is_another_field(
                enum, field, answers
            ):
                yield cause, _among(listed)


def _fits(constraint: Json) -> Admits:
    if (choices := constraint.get("enum")) and constraint.get("type") == "string":
        return _among(set(map(_folded, choices)))
    return lambda answer: any(
        violation(constraint, form) is None for form in (answer, as_text(answer), _loaded(answer))
    )


def _among(listed: set[str]) -> Admits:
    return lambda value: _folded(value) in listed


def _matches(pattern: str) -> Admits:
    return lambda answer: matches(pattern, as_text(answer))


def _spelt_out(pattern: str, values: Sequence[Any]) -> Admits | None:
    """For a pattern that names labels, such as `Queue: (billing|delivery)`."""
    text = pattern.replace("\\b", " ").replace("\\", "").casefold()

    def is_named(value: Any) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(_folded(value))}(?!\w)", text))

    if sum(isinstance(value, str) and len(value) > 1 and is_named(value) for value in values) < 2:
        return None
    return lambda value: is_named(value) or matches(pattern, as_text(value))


def _in_field(admits: Admits, field: Field, answers: Sequence[Any]) -> Admits | None:
    """Tests a field's value, by putting it into an answer that is admitted."""
    if not field:
        return admits
    having = [answer for answer in answers if any(at == field for at, _ in leaves(answer))]
    base = next(filter(admits, (having or answers)[:BASES]), None)
    return None if base is None else lambda value: admits(_replaced(base, field, value))


def _replaced(answer: Any, field: Field, value: Any) -> Any:
    if not field:
        return value
    key, rest = field[0], field[1:]
    if key == ITEM:
        first, *others = answer if isinstance(answer, list) and answer else [None]
        item = _replaced(first, rest, value)
        return answer if item in others else [item, *others]
    fields = answer if isinstance(answer, dict) else {}
    return fields | {key: _replaced(fields.get(key), rest, value)}


def _is_another_field(enum: Sequence[Any], field: Field, answers: Sequence[Any]) -> bool:
    """Two fields may share values, as `low|high` and `low|medium|high` do."""
    seen: dict[Field, set[str]] = {}
    for answer in answers:
        for at, value in leaves(answer):
            seen.setdefault(at, set()).add(_folded(value))
    return any(at != field and found <= set(map(_folded, enum)) for at, found in seen.items())


def _enums(schema: Any) -> Iterator[list[Any]]:
    if isinstance(schema, dict) and isinstance(schema.get("enum"), list):
        yield schema["enum"]
    elif isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from _enums(inner)


def _loaded(answer: Any) -> Any:
    """A number or a boolean that a spreadsheet holds as text."""
    found = parsed(f"[{answer}]") if isinstance(answer, str) else None
    return found[0] if isinstance(found, list) and len(found) == 1 else answer


def _folded(value: Any) -> str:
    return " ".join(as_text(value).casefold().split())
