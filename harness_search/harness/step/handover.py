"""What is left of a harness for a case that it was not made for, and what is said of the case."""

from collections import Counter
from collections.abc import Mapping, Sequence

from harness_search.common.data import Json, as_text
from harness_search.harness.code.source import may_call
from harness_search.harness.hooks import StopAfter, StopCheck
from harness_search.harness.schema import Code, Decoding, Harness, Tools
from harness_search.harness.step.agent_tools import Made
from harness_search.harness.step.hooks import trim
from harness_search.tools.toolset import ToolSpec

MOST_LISTED, LISTED_CHARS = 50, 400


def for_fallback(
    harness: Harness, output_schema: Json | None, allow: tuple[str, ...] | None
) -> Harness:
    """The task's tools that `allow` leaves, under the hooks that watch calls."""
    form = harness.decoding
    decoding = Decoding(answer_choices=form.answer_choices, answer_schema=form.answer_schema)
    kept = {
        "tools": Tools(allow=allow, descriptions=harness.tools.descriptions),
        "hooks": {
            k: v for k, v in harness.hooks.items() if not isinstance(v, StopCheck | StopAfter)
        },
        "code": Code(hooks=harness.code.hooks),
        "condenser": harness.condenser,
        "decoding": Decoding(answer_schema=output_schema) if harness.acts_on_answer else decoding,
    }
    if not (harness.code.tools or harness.subagents or harness.acts_on_answer):
        # Otherwise these speak of work that is now the model's own.
        kept |= {part: getattr(harness, part) for part in ("prompt", "rules", "skills")}
    return Harness().model_copy(update=kept)


def for_unfamiliar(harness: Harness, specs: Mapping[str, ToolSpec]) -> tuple[str, ...] | None:
    """The tools to allow. Anyone can write an odd request, so it opens no write that is hidden."""
    if harness.tools.allow is None:
        return None
    of_subagents = (name for one in harness.subagents.values() for name in one.tools)
    others = (
        name
        for name, spec in specs.items()
        if spec.is_harmless or any(may_call(one, name) for one in harness.code.files.values())
    )
    return (*harness.tools.allow, *of_subagents, *others)


def summary(reason: str, writes: Sequence[Made]) -> str:
    """For the user. `writes` are the calls that may have changed something."""
    counts = Counter(call.name for call, _ in writes)
    names = ", ".join(f"{name} x{count}" for name, count in counts.items())
    return f"{reason} (already called, and not undone: {names})" if writes else reason


def briefing(reason: str, writes: Sequence[Made]) -> str:
    """For the fallback, whose history lacks the calls that code and sub-agents made."""
    lines = [
        f"The automatic handling of this request has stopped: {reason}",
        "Do the request yourself, with the tools that you have now.",
    ]
    if unseen := [(call, result) for call, result in writes if call.is_internal]:
        lines.append(f"It had made {len(unseen)} calls, which are not undone. Do not repeat them:")
        lines += [
            trim(f"- {call.name}({as_text(call.arguments)}) gave {result.text}", LISTED_CHARS)
            for call, result in unseen[-MOST_LISTED:]
        ]
        lines += ["The earlier ones are left out."] * (len(unseen) > MOST_LISTED)
    return "\n".join(lines)
