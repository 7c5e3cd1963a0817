import re
from itertools import count
from types import SimpleNamespace

import pytest
import shop
from scripted import error, in_turn, last, say, text_of

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")
CASES = [c | {"split": ["train", "val", "test"][n // 10]} for n, c in enumerate(shop.CASES[:30])]


def fields(**values):
    text = "".join(f"[[ ## {name} ## ]]\n{value}\n\n" for name, value in values.items())
    return say(f"{text}[[ ## completed ## ]]")


def search(server, doctor, **options):
    return hs.optimize(
        hs.Task("Help.", CASES, shop.task.tools),
        model=server.model("small", shop.small_model),
        proposer="meta",
        meta_model=server.model("meta", shop.meta_model),
        diagnosis_model=server.model("doctor", doctor),
        max_rollouts=70,
        **options,
    )


def test_causes_in_other_words_become_one_mode_that_a_strategy_can_aim_at(server):
    wordings, modes = count(1), set()

    def doctor(request):
        if "[[ ## known ## ]]" in last(request):
            return fields(same_as=1)
        return fields(
            step=1, failure_class="tool_use", cause=f"no look-up, wording {next(wordings)}"
        )

    def steps(state):
        tries = [hs.Try((), case) for case in [*state.train, *state.val]]
        results = yield tries
        modes.update(result.mode for result in results if result.score < 1)
        for ask, result in zip(tries[:4], results, strict=False):
            if result.score < 1:
                yield [hs.Propose((), (ask,), result.mode)]

    # One worker, so that the first failure gets the first wording.
    run = search(server, doctor, workers=1, strategy=SimpleNamespace(steps=steps))
    assert len(modes) == 1 and next(wordings) > 10
    read = "".join(map(text_of, server.sent_to("meta")))
    assert set(re.findall(r"aim at\n.*?(tool_use: [^\n]*\d)", read, re.S)) == {
        "tool_use: no look-up, wording 1"
    }
    assert "Diagnosis: step 1, tool_use" in read
    assert run.spent_usd == pytest.approx(server.billed_usd)
    seen = re.findall(r"order A(\d+)", "".join(map(text_of, server.sent_to("doctor"))))
    assert seen and max(map(int, seen)) < 120


def test_an_unreadable_diagnosis_leaves_the_mechanical_label(server):
    news = []
    search(server, in_turn(say("Hm.")), on_progress=lambda progress: news.append(progress.news))
    assert sum("could not be read" in (text or "") for text in news) == 1
    assert re.search(r"aim at\nexpected \w+, got lost", text_of(server.sent_to("meta")[0]))


def test_an_outage_of_the_diagnosis_model_stops_the_run(server):
    with pytest.raises(hs.Outage, match="doctor"):
        search(server, in_turn(error(401)))
