"""A constraint on the answer, which leaves room for every label of the task."""

import re
from collections.abc import Sequence
from typing import Any

from harness_search.common.data import Json
from harness_search.harness import edit as ops
from harness_search.harness.edit import Operation
from harness_search.harness.schema import Decoding, Example
from harness_search.search.proposers.brief import Brief
from harness_search.search.spellings import spellings
from harness_search.task.labels import by_field, is_closed, parsed

MAX_CHOICES = 100
MAX_CHOICE_CHARS = 100
MAX_NUMBERS = 11
"""A few numbers are a scale, such as 0 to 10. More are quantities, and new ones will come."""
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array"}
_INLINE_LIST = re.compile(r"[\w-]+(?:(?:,? or |, (?!and )| ?[|/] ?)[\w-]+)+")
_BULLET_LIST = re.compile(r"(?m)(?:^[ \t]*(?:[-*]|\d+[.)]) .*\n?)+")
_BULLET = re.compile(r"(?m)^[ \t]*\S+ +([\w-]+)")
_DICTATED = re.compile(  # "answer fraud instead", "label it as 'spam'.", "otherwise: other"
    r"(?i)\b(?:answer|reply|respond|say|return|output|write|label|mark|classify|otherwise|else)"
    r"(?:[:,]? (?:it|them|this|is|as|with))*[:,]? ([\w-]+)"
    r"(?=[.,;!)]|\s*$|\n| (?:instead|if|when|for|otherwise)\b)"
)
_NOT_A_LABEL = re.compile(r"(?i)it|them|this|that|alone|only|else|one|label|\w+ly")
_LABEL = "_label_"


def answer_form(demos: Sequence[Example], brief: Brief) -> list[Operation]:
    if brief.task.output is not None:  # it constrains the answer already
        return []
    answered = [demo for demo in demos if demo.answer]
    if schema := _common_schema(answered, brief):
        return [ops.SetDecoding(decoding=Decoding(answer_schema=schema))]
    spelt = spellings(brief.task, brief.labels)
    answers = [spelt.get(demo.answer, demo.answer) for demo in answered if demo.answer]
    if not (choices := _choices(answers, [*dict.fromkeys(spelt.values())], brief)):
        return []
    listed = ops.ChangeRules(add=(f"The answer is one of: {', '.join(choices)}.",))
    return [ops.SetDecoding(decoding=Decoding(answer_choices=choices)), listed]


def _choices(answers: Sequence[str], labels: Sequence[str], brief: Brief) -> tuple[str, ...]:
    is_short = len(labels) <= MAX_CHOICES and all(len(one) <= MAX_CHOICE_CHARS for one in labels)
    return tuple(sorted(labels)) if is_short and are_all_labels(answers, labels, brief) else ()


def are_all_labels(answers: Sequence[str], labels: Sequence[str], brief: Brief) -> bool:
    """Whether the solutions answer with these labels, and the task seems to have no others."""
    are_numbers = not any(re.search(r"[^\W\d_]", label) for label in labels)
    return (
        len(labels) >= 2
        and not (are_numbers and len(labels) > MAX_NUMBERS)
        and bool(answers)
        and {answer.casefold() for answer in answers} <= {label.casefold() for label in labels}
        and is_closed(answers)
        and not _lists_others(brief.task.instructions, labels)
    )


def _lists_others(instructions: str, labels: Sequence[str]) -> bool:
    """Whether the instructions list or dictate a label that no case expects."""
    known = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    text = re.sub(rf"(?i)(?<!\w)(?:{known})(?!\w)", _LABEL, instructions)
    text = re.sub(r"[\"'`“”]|\*\*", "", text)
    if any(not _NOT_A_LABEL.fullmatch(word) and word != _LABEL for word in _DICTATED.findall(text)):
        return True
    lists = [re.split(r",? or |, | ?[|/] ?", found) for found in _INLINE_LIST.findall(text)]
    lists += [_BULLET.findall(found) for found in _BULLET_LIST.findall(text)]
    return any(2 <= items.count(_LABEL) < len(items) for items in lists)


def _common_schema(demos: Sequence[Example], brief: Brief) -> Json | None:
    """The schema of answers that are all JSON objects with the same keys."""
    objects = [parsed(demo.answer) for demo in demos]
    if not objects or not all(isinstance(one, dict) for one in objects):
        return None
    if any(one.keys() != objects[0].keys() for one in objects):
        return None
    labels, fields = by_field(brief.labels), dict[str, Any]()
    for key in objects[0]:
        values, known = [one[key] for one in objects], labels.get((key,), [])
        kinds = {_JSON_TYPES.get(type(value)) for value in values + known}
        fields[key] = {"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}
        if fields[key] == {"type": "string"} and len(values) > 9:
            # What is copied from the request, such as a city, is open to new values.
            is_copied = all(value in demo.input for value, demo in zip(values, demos, strict=True))
            if not is_copied and (choices := _choices(values, known, brief)):
                fields[key]["enum"] = list(choices)
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
