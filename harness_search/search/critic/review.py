"""Checks an edit before any rollout is paid for."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache, partial

from harness_search.common.data import Json, as_text, plain
from harness_search.common.errors import BadInput
from harness_search.harness import folder as harness_folder
from harness_search.harness.edit import ChangeBank, Edit, Operation, SetExamples
from harness_search.harness.schema import FITTED_PARTS, Example, Harness
from harness_search.harness.step.generated import check_code
from harness_search.harness.step.messages import text_of
from harness_search.search.conversations import are_steps, lines, logged_move, without_prompt
from harness_search.search.critic.bank_examples import bank_fault
from harness_search.search.critic.hidden_tools import newly_hidden
from harness_search.search.critic.memorisation import CopyFinder, strings_in
from harness_search.search.critic.replies import newly_silenced
from harness_search.search.critic.ruled_out_labels import newly_ruled_out
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.brief import Brief
from harness_search.search.varying import copied_part, with_context
from harness_search.task.case import Case

MAX_HARNESS_CHARS = 500_000
_EXAMPLES = ("examples", "bank_examples")


class Rejected(Exception):
    """The message tells the proposer what to change."""


class AlreadyTried(Rejected):
    """The edit gives the harness that it began with, or one that an earlier edit gave."""


def review(edit: Edit, brief: Brief, *, mark_written: bool = False) -> Edit:
    """The edit, with its examples traced to their cases. Raises Rejected."""
    if locked := edit.parts & set(brief.task.locked):
        raise Rejected(f"the task or --only locks {min(locked)}; edit another part")
    edit = edit.model_copy(
        update={"operations": tuple(_traced(op, brief, mark_written) for op in edit.operations)}
    )
    edited = edit.apply(brief.harness)
    try:
        edited.check_tools(brief.task.specs)
        check_code(edited.code)
    except BadInput as error:
        raise Rejected(str(error)) from error
    if "tools" in brief.task.locked:
        allowed = brief.harness.tools.allow
        for name, subagent in edited.subagents.items():
            if allowed is not None and not set(subagent.tools) <= set(allowed):
                raise Rejected(f"tools are locked, so {name} may use only {list(allowed)}")
    if edited.hash == brief.harness.hash:
        raise AlreadyTried("the edit changes nothing in this harness")
    is_newly_fitted = edited.needs_bank and not brief.harness.needs_bank
    if is_newly_fitted and brief.bank and not brief.bank().steps:
        raise Rejected("no train case has a trusted solution to learn from; edit another part")
    if fault := bank_fault(edited, brief):
        raise Rejected(fault)
    if len(str(edited.content())) > MAX_HARNESS_CHARS:
        raise Rejected(f"the harness would be over {MAX_HARNESS_CHARS:,} characters")
    for attempt in brief.attempts:
        same_parent = attempt.parent_hash == brief.harness.hash
        if same_parent and attempt.edit.apply(brief.harness).hash == edited.hash:
            raise AlreadyTried(f"this was tried on this harness already ({attempt.verdict})")
    _check_copying(edited, brief)
    return edit


def check_unscored_losses(edited: Harness, brief: Brief, writes: Writes) -> None:
    """Reject the loss of a label or a write, which a search could take for an improvement.

    What one edit may not do to the starting harness, several may not do together.
    """
    briefs = [brief]
    if brief.start is not None and brief.start != brief.harness:
        briefs.append(replace(brief, harness=brief.start))
    converses = brief.task.user or are_steps(brief.train.values())
    for before in briefs:
        if converses and (cause := newly_silenced(edited, before.harness)):
            raise Rejected(f"{cause}; leave it out, as the agent must stay free to reply")
        if cause := newly_ruled_out(edited, before):
            raise Rejected(f"{cause}, which some cases expect; allow it")
        if cause := newly_hidden(edited, before, writes):
            raise Rejected(cause)


def review_authored(edit: Edit, brief: Brief) -> Edit:
    """Every check, for what a model or a person wrote freely."""
    edit = review(edit, brief, mark_written=True)
    edited = edit.apply(brief.harness)
    if (added := size(edit, brief)) > brief.max_edit_chars:
        raise Rejected(
            f"the edit adds {added:,} characters, and at this point of the budget may add "
            f"{brief.max_edit_chars:,}; make a smaller one"
        )
    for text in _new_texts(edited, brief.harness, "code"):
        fences = len(re.findall(r"(?m)^```", text))
        if fences % 2 or (text.startswith("<think>") and "</think>" not in text):
            raise Rejected(f"the text that ends {text[-40:]!r} was cut off; write it whole")
    allow = edited.tools.allow
    offered = {*(allow or ()), *(tool for one in edited.subagents.values() for tool in one.tools)}
    new_tools = edited.code.tools.keys() - brief.harness.code.tools.keys()
    if allow is not None and (hidden := new_tools - offered):
        raise Rejected(f"the filter hides the new tool {min(hidden)}; add it to tools.allow")
    check_unscored_losses(edited, brief, Writes.of(brief))
    return edit


def size(edit: Edit, brief: Brief) -> int:
    """The characters in the lines that it adds or changes, examples aside."""

    def lines(harness: Harness) -> Counter[str]:
        files = harness_folder.render(_without(harness, *_EXAMPLES))
        return Counter(line.strip() for text in files.values() for line in text.splitlines())

    return sum(map(len, (lines(edit.apply(brief.harness)) - lines(brief.harness)).elements()))


def _check_copying(edited: Harness, brief: Brief) -> None:
    if texts := _new_texts(edited, brief.harness):
        known = list(strings_in(_without(brief.harness, *_EXAMPLES)))
        prompt = edited.prompt if edited.prompt != brief.harness.prompt else None
        fixed = [*known, *strings_in(plain(brief.task.specs))]
        fixed += (as_text(label.value) for label in brief.labels)
        cases, instructions = brief.train.values(), brief.task.instructions
        if part := copied_part(prompt or "", texts, cases, instructions, " ".join(fixed)):
            raise Rejected(
                f"it copies {part!r}, a part of the system prompt that varies; leave it out, as "
                "each request brings its own prompt, which the model also gets"
            )
        if found := CopyFinder(brief, edited.decoding.answer_choices).find(texts, known):
            raise Rejected(
                f"it copies {found[1][:80]!r} from the train case {found[0]}, which cannot help "
                "on other cases; write what holds for all, or make that case a worked example"
            )


def _new_texts(edited: Harness, before: Harness, *but: str) -> list[str]:
    """Outside examples, answer constraints and fitted parts, where an answer has its place."""
    parts = (*_EXAMPLES, "nearest_examples", "decoding", "bank", *FITTED_PARTS, *but)
    old = set(strings_in(_without(before, *parts)))
    content = _without(edited, *parts)
    return [text for text in strings_in(list(content.values())) if text not in old]


def _without(harness: Harness, *parts: str) -> Json:
    return {part: value for part, value in harness.content().items() if part not in parts}


def _traced(operation: Operation, brief: Brief, mark_written: bool) -> Operation:
    """A case that is an example says nothing of the edit, so the strategy must know of it."""
    if not isinstance(operation, SetExamples | ChangeBank):
        return operation
    by_input: defaultdict[str, list[Case]] = defaultdict(list)
    for case in reversed(list(brief.train.values())):
        by_input[case.input.strip()].append(case)
    finder = cache(lambda: CopyFinder(brief))

    def traced(example: Example) -> Example:
        declared = example.case if example.case in brief.train else None
        if declared and example.input.strip() in _requests(brief.train[declared]):
            return example
        if declared and example.history and brief.task.user:  # a later turn of that case
            return example
        same = by_input[example.input.strip()]
        case = max(same, key=partial(_shared_lines, example)).id if same else declared
        if case is None and (found := finder().find([example.input])):
            case = found[0]
        is_written = mark_written and not same and example not in brief.harness.examples
        return example.model_copy(update={"case": case, "written": example.written or is_written})

    field = "add" if isinstance(operation, ChangeBank) else "examples"
    examples = (
        with_context(one, brief.train.get(one.case or ""), brief.task.instructions)
        for one in map(traced, getattr(operation, field))
    )
    return operation.model_copy(update={field: tuple(examples)})


def _requests(case: Case) -> set[str]:
    earlier = (text_of(message) for message in case.messages if message["role"] == "user")
    return {text.strip() for text in (case.input, *earlier)}


def _shared_lines(example: Example, case: Case) -> int:
    """Many conversations have a turn such as "Yes", and only what is around it tells them apart."""
    if not case.messages:
        return 0
    calls = (f"{call.name}({as_text(call.arguments)})" for call in example.calls)
    shown = {*lines(example.history), *calls, example.answer}
    return len(shown & {*lines(without_prompt(case)), logged_move(case)})
