"""What a bank's calls show about each tool's arguments."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from harness_search.common.data import Json, digest
from harness_search.harness.bank import Bank
from harness_search.harness.fitted.origins import Origins
from harness_search.harness.fitted.parameters import Parameter, SolvedCall
from harness_search.harness.fitted.tagger import TaggedCall, Tagger
from harness_search.harness.fitted.words import Passage

MOST_WORDS = 200
"""The tagger reads so many, from the newest message back."""
MOST_CALLS, MOST_TAGGED_WORDS = 500, 12_000
"""Of one tool, to bound the time of a fit."""
MOST_SLOTS = 64
"""Tools share a tagger until they have so many parameters together."""


class SolvedTool:
    """What the solved calls of one tool show."""

    def __init__(self, bank: Bank, made: Sequence[tuple[int, Json]]) -> None:
        """`made` has the place of each call's step in the bank, and its arguments."""
        self.comes_alone = len({at for at, _ in made}) == len(made)
        self.calls, steps, words = list[SolvedCall](), [], 0
        for at, arguments in sorted(made, key=lambda call: digest(call[0]))[:MOST_CALLS]:
            if words < MOST_TAGGED_WORDS:
                passage = Passage.of(bank.steps[at].messages, MOST_WORDS)
                given = {name: value for name, value in arguments.items() if value is not None}
                self.calls.append(SolvedCall.of(given, passage))
                steps.append(bank.steps[at])
                words += len(passage.words)
        nulls = Counter(name for _, given in made for name in given if given[name] is None)
        written = Counter(name for _, given in made for name in given)
        self.nulls = {name: None for name in nulls if nulls[name] >= len(made) - written[name]}
        """The parameters that get null where they have no value, as a strict schema demands."""
        names = dict.fromkeys(name for call in self.calls for name in call.arguments)
        self.parameters = {name: Parameter(name, self.calls) for name in names}
        origins = {name: one.origins for name, one in self.parameters.items()}
        self.origins = Origins(bank, steps, origins)
        self.slots = {name for name, one in self.parameters.items() if one.is_tagged}
        self.tagger: Tagger | None = None

    def tagged(self) -> list[TaggedCall]:
        return [
            TaggedCall(call.passage, {k: v for k, v in call.tags.items() if k in self.slots})
            for call in self.calls
        ]


def fit_tools(bank: Bank, penalty: float) -> dict[str, SolvedTool]:
    made = defaultdict[str, list[tuple[int, Json]]](list)
    for at, step in enumerate(bank.steps):
        for call in step.calls:
            made[call.name].append((at, call.arguments))
    tools = {name: SolvedTool(bank, calls) for name, calls in sorted(made.items())}
    groups: list[dict[str, SolvedTool]] = []
    for name, tool in tools.items():
        if tool.slots:
            if not groups or sum(len(one.slots) for one in groups[-1].values()) >= MOST_SLOTS:
                groups.append({})
            groups[-1][name] = tool
    for group in groups:
        calls = {name: tool.tagged() for name, tool in group.items()}
        tagger = Tagger(calls, bank.embedding_model, penalty)
        for tool in group.values():
            tool.tagger = tagger
    return tools
