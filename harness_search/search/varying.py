"""The parts of the cases' own system prompts that the task's instructions lack."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from harness_search.common.data import as_text
from harness_search.common.errors import one_line
from harness_search.harness.bank import SolvedStep
from harness_search.harness.examples import Example
from harness_search.search.conversations import lines
from harness_search.task.case import Case
from harness_search.task.inputs.varying_prompts import VARIES, WORD, own_prompt

CONTEXT_CHARS = 400
SHOWN_SENTENCES = 6
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\s*\n\s*")


def what_varies(cases: Iterable[Case], instructions: str) -> str:
    """For proposers. Empty if nothing does."""
    found = dict.fromkeys(s for one in _prompts(cases) for s, _ in _varying(one, instructions))
    shown = "\n".join(f"- {one_line(text, 200)}" for text in islice(found, SHOWN_SENTENCES))
    return shown and (
        f"Each request brings its own system prompt, in which {VARIES} stands for a value such as "
        "a date or a name. The model gets that prompt in full, after the harness's. So do not "
        f"restate it, and copy no part that varies. Some of those parts, as data:\n{shown}"
    )


def copied_part(
    prompt: str, texts: Sequence[str], cases: Iterable[Case], instructions: str, known: str
) -> str | None:
    """A name or number in a harness's new `prompt`, or one with its lead-in in any new text.

    Elsewhere it may be a rule for one kind of customer. What `known` has is not new.
    """
    in_prompt, fixed = set(WORD.findall(prompt)), set(WORD.findall(known))
    text = f" {' '.join(WORD.findall(' '.join(texts)))} "
    if VARIES in instructions and any(VARIES in one for one in texts):
        return VARIES
    for own in _prompts(cases):
        for sentence, varying in _varying(own, instructions):
            words: list[str] = WORD.findall(sentence)
            for at, word in enumerate(words):
                is_value = (at and word[0].isupper()) or re.search(r"\d", word)
                if word not in varying:
                    continue
                if is_value and len(word) > 2 and word in in_prompt and word not in fixed:
                    return word
                lead_in = words[max(at - 3, 0) : at]
                phrase = " ".join([*lead_in, word])
                is_new = f" {phrase} " in text and phrase not in known
                if len(lead_in) > 1 and varying.isdisjoint(lead_in) and is_new:
                    return phrase
    return None


def with_context[T: (Example, SolvedStep)](shown: T, case: Case | None, instructions: str) -> T:
    """With the sentences of its case's prompt from which it takes a value."""
    if not (varying := case and list(_varying(own_prompt(case), instructions))):
        return shown
    earlier = shown.history if isinstance(shown, Example) else shown.messages
    said: Iterable[str] = lines(message for message in earlier if message["role"] == "assistant")
    used = _pieces([*said, shown.answer or "", *(as_text(call.arguments) for call in shown.calls)])
    context = " ".join(sentence for sentence, words in varying if _pieces(words) & used)
    return shown.model_copy(update={"context": one_line(context, CONTEXT_CHARS)})


def _prompts(cases: Iterable[Case]) -> Iterable[str]:
    return dict.fromkeys(map(own_prompt, cases))


def _varying(prompt: str, instructions: str) -> Iterator[tuple[str, set[str]]]:
    """Each sentence that has words which the instructions lack, and those words."""
    if prompt and prompt != instructions:
        fixed = set(WORD.findall(instructions))
        for sentence in _SENTENCE_END.split(prompt):
            if sentence not in instructions and (words := set(WORD.findall(sentence)) - fixed):
                yield sentence, words


def _pieces(texts: Iterable[str]) -> set[str]:
    """A date that is worked out from another shares at least its year."""
    return set(re.findall(r"\d{2,}|[^\W\d]{3,}", " ".join(texts).casefold()))
