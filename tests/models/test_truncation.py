import random

import pytest

from harness_search.models.exchange import Request, tool_call
from harness_search.models.wire.truncation import TruncationWatch


def tokens(messages):
    return sum(len(message.get("content") or "") // 4 + 10 for message in messages)


def first_alarm(count, results, *, watch=None, request="Go."):
    """The step at which a rollout with results of these sizes is found to be cut, if any."""
    watch = watch or TruncationWatch()
    messages = [{"role": "system", "content": "rule " * 400}, {"role": "user", "content": request}]
    for step, size in enumerate([*results, 0]):
        if watch.is_cut(Request(messages), count(messages)):
            return step
        messages.append({"role": "assistant", "tool_calls": [tool_call("c", "look", "{}")]})
        messages.append({"role": "tool", "content": f"{step:04}" + "word" * (size // 4)})
    return None


def halving(context):
    return lambda messages: tokens(messages) if tokens(messages) <= context else context // 2 + 2


def dropping_old_messages(messages):
    kept = list(messages)
    while tokens(kept) > 4096:
        del kept[1]
    return tokens(kept)


@pytest.mark.parametrize("context", [2048, 4096, 32768])
def test_a_prompt_cut_to_half_the_context_is_noticed_at_once(context):
    assert first_alarm(halving(context), [], request="word " * context * 3) == 0
    fitting = (context - 520) // 271
    assert first_alarm(halving(context), [1000] * 200) == fitting + 1


def test_dropped_messages_are_noticed_within_two_steps():
    assert 14 <= first_alarm(dropping_old_messages, [1000] * 50) <= 15


@pytest.mark.parametrize("constant", [1, 100, 1000, 2000, 5000])
def test_a_constant_count_is_no_alarm(constant):
    assert first_alarm(lambda messages: constant, [1000] * 200) is None
    # But a first prompt far too long for a count that is as large as a context was cut.
    alarm = first_alarm(lambda messages: constant, [50_000], request="word " * 12_000)
    assert alarm == (0 if constant == 5000 else None)


@pytest.mark.parametrize("evicted", [0, 0.3, 1])
def test_a_server_that_counts_only_uncached_tokens_is_no_alarm(evicted):
    rng = random.Random(0)

    def uncached(messages):
        is_cold = len(messages) == 2 or rng.random() < evicted
        return tokens(messages if is_cold else messages[-2:])

    for number in range(30):
        sizes = [rng.choice([20, 1000, rng.randrange(20_000)]) for _ in range(20)]
        assert first_alarm(uncached, sizes, request=f"Case {number}") is None


def test_padding_that_takes_few_tokens_is_no_alarm():
    assert first_alarm(lambda messages: 2048, [], request="a" + " " * 60_000 + "-" * 9000) is None


def test_a_harness_with_shorter_tool_descriptions_is_no_alarm():
    watch = TruncationWatch()
    turn = [{"role": "user", "content": "word " * 300}, {"role": "assistant", "content": "a"}]
    messages = [*turn * 10, {"role": "user", "content": "Go."}]
    for description, count in (("word " * 160, 4200), ("", 4000)):
        tools = [{"function": {"name": "look", "description": description}}]
        assert not watch.is_cut(Request(messages, tools), count)


def test_servers_behind_a_gateway_that_count_a_little_differently_are_no_alarm():
    def alternating(messages):
        return tokens(messages) * (99 if len(messages) % 4 else 100) // 100

    assert first_alarm(alternating, [1000] * 30 + [20, 20, 300] * 30) is None
