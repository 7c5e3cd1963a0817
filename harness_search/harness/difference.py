"""The operations that turn one harness into another."""

from collections.abc import Iterator, Mapping

from harness_search.harness import edit
from harness_search.harness.edit import Operation
from harness_search.harness.schema import Decoding, Harness


def operations_between(old: Harness, new: Harness) -> tuple[Operation, ...]:
    """Each touches only what differs, so that the edit can be combined with others.

    No operation carries a bank.
    """
    return (*_texts(old, new), *_tools(old, new), *_settings(old, new), *_fitted(old, new))


def _texts(old: Harness, new: Harness) -> Iterator[Operation]:
    if old.prompt != new.prompt:
        yield edit.SetPrompt(text=new.prompt)
    if old.rules != new.rules:
        change = edit.ChangeRules(
            add=tuple(rule for rule in new.rules if rule not in old.rules),
            remove=tuple(rule for rule in old.rules if rule not in new.rules),
        )
        if change.changed(old.rules) == new.rules:
            yield change
        else:  # their order differs
            yield from (edit.ChangeRules(remove=old.rules), edit.ChangeRules(add=new.rules))
    if old.plan != new.plan:
        yield edit.SetPlan(steps=new.plan)
    if (old.examples, old.nearest_examples) != (new.examples, new.nearest_examples):
        yield _examples(old, new)
    for name, skill in _changed(old.skills, new.skills):
        yield edit.SetSkill(name=name, skill=skill)


def _examples(old: Harness, new: Harness) -> Operation:
    """An edit that only appends holds none of the earlier examples."""
    nearest = None if new.nearest_examples == old.nearest_examples else new.nearest_examples
    append = edit.SetExamples(
        examples=new.examples[len(old.examples) :], keep=True, nearest=nearest
    )
    result = append.apply(old)
    if (result.examples, result.nearest_examples) == (new.examples, new.nearest_examples):
        return append
    return edit.SetExamples(examples=new.examples, nearest=new.nearest_examples)


def _tools(old: Harness, new: Harness) -> Iterator[Operation]:
    for name, source in _changed(old.code.tools, new.code.tools):
        yield edit.SetToolCode(name=name, source=source)
    if old.tools.allow != new.tools.allow:
        yield edit.FilterTools(allow=new.tools.allow)
    if old.tools.stages != new.tools.stages:
        yield edit.StageTools(stages=new.tools.stages)
    for name, description in _changed(old.tools.descriptions, new.tools.descriptions):
        yield edit.DescribeTool(tool=name, description=description)
    for name, subagent in _changed(old.subagents, new.subagents):
        yield edit.SetSubagent(name=name, subagent=subagent)


def _settings(old: Harness, new: Harness) -> Iterator[Operation]:
    for name, hook in _changed(old.hooks, new.hooks):
        yield edit.SetHook(name=name, hook=hook)
    for name, source in _changed(old.code.hooks, new.code.hooks):
        yield edit.SetHookCode(name=name, source=source)
    if old.condenser != new.condenser:
        yield edit.SetCondenser(condenser=new.condenser)
    before, after = (one.decoding.model_dump(exclude_defaults=True) for one in (old, new))
    if changed := dict(_changed(before, after)):
        given = {name: value for name, value in changed.items() if name in after}
        reset = tuple(name for name in changed if name not in after)
        yield edit.SetDecoding(decoding=Decoding.model_validate(given), reset=reset)


def _fitted(old: Harness, new: Harness) -> Iterator[Operation]:
    if old.similar != new.similar:
        yield edit.SetSimilar(similar=new.similar)
    if old.router != new.router:
        yield edit.SetRouter(router=new.router)
    if old.arguments != new.arguments:
        yield edit.SetArguments(arguments=new.arguments)
    before, after = old.bank_examples, new.bank_examples
    gone = tuple(example.input for example in before if example not in after)
    added = tuple(one for one in after if one not in before or one.input in gone)
    if added or gone:
        yield edit.ChangeBank(add=added, remove=gone)


def _changed[T](old: Mapping[str, T], new: Mapping[str, T]) -> list[tuple[str, T | None]]:
    return [(key, new.get(key)) for key in sorted({*old, *new}) if old.get(key) != new.get(key)]
