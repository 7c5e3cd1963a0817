"""System prompts that differ between logs, as with the date or a customer's name."""

import re
from collections import Counter
from collections.abc import Iterable

from harness_search.harness.searched_for import is_alike
from harness_search.harness.step.messages import SYSTEM_ROLES, text_of
from harness_search.task.case import Case

VARIES = "<varies>"
WORD = re.compile(r"\w+(?:[-.@:/]\w+)*")
MOST_AGENTS = 8
FIXED_SHARE = 0.9
"""A word is fixed if this share of one agent's prompts has it."""


def shared_prompt(prompts: Iterable[str]) -> str:
    """The commonest, with a mark for each part that varies.

    With a mark it is no client's prompt, so a harness's prompt never replaces a client's.
    """
    counts = Counter(prompts)
    commonest = min(counts, key=lambda prompt: (-counts[prompt], prompt))
    alike = {prompt: count for prompt, count in counts.items() if is_alike(commonest, prompt)}
    if len(counts) > MOST_AGENTS and 2 * sum(alike.values()) < counts.total():
        alike = counts  # most of the prompt varies, as with a customer's profile
    uses: Counter[str] = Counter()
    for prompt, count in alike.items():
        uses.update(dict.fromkeys(WORD.findall(prompt), count))
    least = FIXED_SHARE * sum(alike.values())
    marked = WORD.sub(lambda word: word[0] if uses[word[0]] >= least else VARIES, commonest)
    return re.sub(rf"{VARIES}(?:[ ,]+{VARIES})+", VARIES, marked)


def own_prompt(case: Case) -> str:
    return "\n\n".join(text_of(one) for one in case.messages if one["role"] in SYSTEM_ROLES)
