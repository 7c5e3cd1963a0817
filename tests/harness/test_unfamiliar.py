"""A request that is unlike the train cases is flagged, or goes to the fallback."""

import json
import random
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pytest
import shop
from deploy.serving import answer, ask, serving
from scripted import call, finish, in_turn, say, tool_names

import harness_search as hs
from harness_search.agents.search_record import train_words
from harness_search.cli import main
from harness_search.deploy.registry.store import Store
from harness_search.harness.train_words import FILE, TrainWords
from harness_search.runs.solver import Solver
from harness_search.task.case import Case

pytestmark = pytest.mark.usefixtures("in_tmp")

REQUESTS = [case["input"] for case in shop.CASES]
NARROW = hs.Harness(tools={"allow": ["find_order"]}).with_train_words(TrainWords.fit(REQUESTS))
EMPTY = hs.Harness().with_train_words(NARROW.train_words)
FAMILIAR, ODD = "Where is order B7?", "Zürich: will it rain?"


def test_at_most_one_in_twenty_requests_of_the_same_kind_is_flagged():
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghij", k=6)) for _ in range(2000)]
    weights = [1 / rank for rank in range(1, 2001)]
    requests = [" ".join(draw.choices(words, weights, k=8)) for _ in range(1300)]
    record = TrainWords.fit(requests[:300])
    assert 0 < sum(bool(record.unfamiliar(one)) for one in requests[300:]) <= 50
    assert "weather" in record.unfamiliar("weather for tomorrow")


def test_it_reads_scripts_without_spaces_and_passes_a_request_without_words():
    record = TrainWords.fit(f"我的订单{n}在哪里" for n in range(20))
    assert record.unfamiliar("明天会下雨吗")
    assert not record.unfamiliar("订单在哪里") and not record.unfamiliar("17?")


def test_the_record_has_no_number_and_no_word_of_one_case_alone():
    secret = "I am Quillfeather, card 4111 or x9z"
    texts = [*REQUESTS, secret, secret]
    cases = [Case(str(at), text) for at, text in enumerate(texts)]
    assert train_words(shop.task, cases).stems == TrainWords.fit(REQUESTS).stems
    assert train_words(shop.task, cases[:19]) is None
    assert train_words(replace(shop.task, agent=["agent"]), cases) is None


def test_the_record_has_no_readable_word_and_no_name_id_or_address_that_recurs():
    details = "Quillfeather at quill@inkwell.org, https://inkwell.org/me, 0a1b-beef-cafe"
    record = TrainWords.fit(f"{request[:-1]} for {details}" for request in REQUESTS)
    assert record == TrainWords.fit(f"{request[:-1]} for at" for request in REQUESTS)
    assert "order" not in record.model_dump_json()


def test_requests_that_each_have_a_word_of_their_own_are_familiar():
    *names, new = ("".join(letters) for letters in permutations("wxyz"))
    record = TrainWords.fit(f"refund the order of {name}" for name in names)
    assert not record.unfamiliar(f"refund the order of {new}")
    assert record.unfamiliar("refund the order of wrong boots").endswith("(wrong, boots)")


def test_a_conversation_is_judged_by_its_first_message_that_is_no_greeting(server):
    small, large = (server.model(name, lambda _, name=name: say(name)) for name in ("small", "big"))

    def answer_to(*said):
        turns = [[("user", text), ("assistant", "Yes?")] for text in said]
        messages = [{"role": role, "content": text} for turn in turns for role, text in turn][:-1]
        case = Case("c", said[-1], messages=messages)
        return Solver(shop.task, model=small, fallback=large).solve(EMPTY, case).answer

    assert answer_to("hi") == answer_to("Good morning!", FAMILIAR, "it is in blue") == "small"
    assert answer_to("hi", ODD) == "big"


def test_an_unfamiliar_request_opens_no_write_that_the_harness_hides(server):
    def tool(name, side_effects):
        def run() -> str:
            """Run it."""
            return name

        run.__name__ = name
        return hs.tool(side_effects=side_effects)(run)

    effects = {"shown": True, "of_code": True, "read": False, "write": True, "undeclared": None}
    task = replace(shop.task, tools=[tool(*one) for one in effects.items()])
    work = 'def work():\n    """Work."""\n    call_tool("of_code")'
    harness = hs.Harness(tools={"allow": ["shown", "work"]}, code={"tools": {"work": work}})
    large = server.model("large", in_turn(call("write"), finish("I cannot.")))
    solver = Solver(task, model=server.model("small", say), fallback=large)
    done = solver.solve(harness.with_train_words(EMPTY.train_words), Case("c", ODD))
    assert tool_names(server.requests[0]) == ["shown", "of_code", "read", "finish"]
    assert done.calls[0].status == "unknown_tool"


def test_an_export_and_an_edited_copy_keep_the_record():
    EMPTY.save("h")
    hs.Harness.load("h/harness.yaml").model_copy(update={"rules": ("Be brief.",)}).save("edited")
    assert (
        main(["export", "support", "--harness", "edited", "--model", "openai/m", "--out", "out"])
        == 0
    )
    assert hs.Harness.load("out/harness").train_words == EMPTY.train_words


def test_a_search_saves_the_record_outside_the_hash_and_counts_flags(server):
    splits = ["train"] * 14 + ["val"] * 8 + ["test"] * 2
    cases = [case | {"split": split} for case, split in zip(shop.CASES, splits, strict=False)]
    cases[-1]["input"] = ODD
    small = server.model("small", shop.small_model)
    task = replace(shop.task, cases=cases)
    result = hs.optimize(task, model=small, proposer=lambda _: None, run_dir="r")
    saved = hs.Harness.load(result.best_dir)
    assert saved.train_words.requests == 22 and result.measurements["best"].unfamiliar == 1
    assert (saved, saved.hash) == (hs.Harness(), hs.Harness().hash)
    hs.Harness(rules=["Be brief."]).save(result.best_dir)
    assert not (result.best_dir / FILE).exists()


def test_a_registry_keeps_the_record():
    hs.Registry.create("r.db", "support", "openai/small", EMPTY)
    store = Store(Path("r.db"))
    assert store.live("core").harness.train_words == NARROW.train_words
    store.close()


def test_the_fallback_gets_an_unfamiliar_request_at_once_with_every_look_up(server):
    small = server.model("small", lambda _: finish("lost"))
    large = server.model("large", in_turn(call("get_weather", city="Zürich"), finish("Sunny.")))
    solver = Solver(shop.task, model=small, fallback=large)
    done = solver.solve(NARROW, Case("c", ODD))
    assert (done.answer, done.handover, done.calls[0].status) == ("Sunny.", "unfamiliar", "ok")
    assert "get_weather" in tool_names(server.requests[0]) and not server.sent_to("small")
    said = [("user", FAMILIAR), ("assistant", "Shall I look?"), ("user", "Yes, kindly.")]
    messages = [{"role": role, "content": text} for role, text in said]
    later = solver.solve(NARROW, Case("c", "Yes, kindly.", messages=messages))
    assert (later.answer, later.unfamiliar) == ("lost", None)


@pytest.mark.parametrize("verb", ["run", "serve", "proxy"])
def test_without_a_fallback_it_is_answered_and_flagged(server, verb, capsys):
    EMPTY.save("h")
    server.model("small", lambda _: say("lost"))
    flags = "--harness", "h", "--model", "openai/small", "--base-url", server.url
    if verb == "run":
        assert main(["run", shop.__file__, ODD, *flags, "--json"]) == 0
        out, err = capsys.readouterr()
        assert json.loads(out)["answer"] == "lost" and "zürich" in json.loads(out)["unfamiliar"]
        assert "unlike the train cases" in err
        return
    with serving(*[shop.__file__] * (verb == "serve"), *flags, verb=verb) as client:
        odd, usual = ask(client, ODD), ask(client, FAMILIAR)
        counts = client.get(client.base_url.copy_with(path="/health")).json()
    assert answer(odd) == "lost" and "z%C3%BCrich" in odd.headers["X-Unfamiliar"]
    assert "X-Unfamiliar" not in usual.headers
    assert (counts["unfamiliar"], counts["handovers"]) == (1, 0)
