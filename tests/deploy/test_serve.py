import gc
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import SimpleQueue

import openai
import pytest
import shop
from deploy.serving import serving_source
from scripted import call, error, finish, in_turn, last, say, text_of

import harness_search as hs
from harness_search.deploy.guard import ServerLimits, token_for
from harness_search.deploy.source import Fixed, ServedVersion, Versions
from harness_search.models.exchange import Reply
from harness_search.task.inputs.cases import load_cases

TOLD = ServedVersion(hs.Harness(rules=("Use find_order.",)), "v1")
ECHO = hs.Task("Repeat it.", [])
TOKEN = "a-token-for-tests-alone"


def chat(text="Hi.", **more):
    return {"model": "gpt-any", "messages": [{"role": "user", "content": text}]} | more


@pytest.fixture
def serve(server):
    """Starts a server, and gives a client of it."""
    with ExitStack() as opened:

        def start(script=lambda r: say(last(r)), task=ECHO, source=None, **options):
            model = server.model("small", script)
            source = source or Fixed(TOLD)
            return opened.enter_context(serving_source(task, source, model=model, **options))

        yield start


def official(client, key="none"):
    return openai.OpenAI(base_url=str(client.base_url), api_key=key, http_client=client)


def post(client, body=None, **more):
    return client.post("/chat/completions", json=body or chat(), **more)


def test_the_official_client_gets_what_eval_recorded_by_the_same_requests(serve, server, in_tmp):
    graded = {}

    def grade(case, outcome):
        graded[case.input] = outcome.answer
        return True

    task = hs.Task(shop.task.instructions, shop.CASES, shop.task.tools, grade)
    client = official(serve(lambda r: _with_fixed_ids(shop.small_model(r)), task))
    small = server.model("small", server.scripts["small"])
    hs.evaluate(task, TOLD.harness, model=small, limit=4, workers=1)
    measured, server.requests = server.requests, []
    inputs = [case.input for case in load_cases(task) if case.input in graded]
    replies = [client.chat.completions.create(**chat(text)) for text in inputs]
    assert [reply.choices[0].message.content for reply in replies] == [*map(graded.get, inputs)]
    assert server.requests == measured and len(set(graded.values())) > 1
    assert (replies[0].model, replies[0].system_fingerprint) == ("gpt-any", "v1")
    counting = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, counted = client.chat.completions.create(**chat(inputs[0], **counting))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == graded[inputs[0]]
    assert chunks[-1].choices[0].finish_reason == "stop" and counted.usage == replies[0].usage
    assert len(server.requests) == len(measured) + 2  # nothing came from a cache
    assert [model.id for model in client.models.list()] == ["task"]


def _with_fixed_ids(message):
    return {"tool_calls": [one | {"id": "c"} for one in message["tool_calls"]]}


def test_the_parts_of_a_message_are_one_case(serve):
    parts = [{"type": "text", "text": text} for text in ("One", "two")]
    assert post(serve(), chat(parts)).json()["choices"][0]["message"]["content"] == "One\ntwo"


def test_only_the_newest_answers_are_kept_for_repeats(serve, server, monkeypatch):
    monkeypatch.setattr("harness_search.deploy.repeats.MAX_BYTES", 25_000)
    client = serve(lambda _: say("x" * 10_000))
    for key in "abccba":
        assert post(client, headers={"Idempotency-Key": key}).status_code == 200
    assert len(server.requests) == 4


def test_bad_requests_get_openai_errors_and_reach_no_model(serve, server):
    client = serve(limits=ServerLimits(max_bytes=5000))
    as_json = {"Content-Type": "application/json"}
    bodies = [chat(" "), chat(n=2), chat([{"type": "image_url"}]), {"messages": []}, [1]]
    bodies.append({"messages": [{"role": "assistant", "content": "Hi."}]})
    texts = [*map(json.dumps, bodies), "{", "[" * 4000, b"\xff"]
    replies = [(400, client.post("/chat/completions", content=t, headers=as_json)) for t in texts]
    replies += [
        (413, post(client, chat("x" * 5000))),
        (413, client.post("/feedback", content=iter([b" " * 3000] * 2), headers=as_json)),
        (415, post(client, headers={"Content-Type": "text/plain"})),
        (403, post(client, headers={"Host": "shop.example"})),
        (403, client.get("/models", headers={"Host": "127.0.0.1.shop.example:80"})),
        (404, client.get("/nothing")),
        (404, client.post("/feedback", json={"id": "a", "verdict": "wrong"})),
        (400, client.post("/feedback", json={"id": "a", "verdict": "so-so"})),
    ]
    assert [reply.status_code for _, reply in replies] == [status for status, _ in replies]
    assert all(reply.json()["error"]["message"] for _, reply in replies) and not server.requests
    assert post(client, headers={"Host": "[::1]:80"}).status_code == 200


def test_a_token_is_required_beyond_loopback_and_then_on_every_request(serve, monkeypatch):
    monkeypatch.delenv("HARNESS_SEARCH_TOKEN", raising=False)
    assert token_for("localhost") is token_for("::1") is None
    for host in ("0.0.0.0", "", "::", "shop.example"):
        with pytest.raises(hs.BadInput, match="set HARNESS_SEARCH_TOKEN"):
            token_for(host)
    monkeypatch.setenv("HARNESS_SEARCH_TOKEN", TOKEN)
    client = serve(token=token_for("0.0.0.0"), limits=ServerLimits(max_per_minute=2))
    refused = [post(client), client.get("/models"), client.post("/feedback", json={})]
    refused += [post(client, headers={"Authorization": key}) for key in ("Bearer no", b"\xe9")]
    assert [reply.status_code for reply in refused] == [401] * 5
    replies = [post(client, headers={"Authorization": f"Bearer {TOKEN}"}) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert int(replies[-1].headers["Retry-After"]) <= 31


def test_an_outage_fails_one_request_and_the_client_does_not_repeat_it(serve, server, caplog):
    client = official(serve(in_turn(error(401, "wrong key"), *[say("")] * 3, say("Back."))))
    with pytest.raises(openai.InternalServerError) as outage:
        client.chat.completions.create(**chat())
    assert len(server.requests) == 1 and server.url not in outage.value.response.text
    assert outage.value.status_code == 502 and server.url in caplog.text
    with pytest.raises(openai.UnprocessableEntityError, match="no_reply"):
        client.chat.completions.create(**chat())
    assert client.chat.completions.create(**chat()).choices[0].message.content == "Back."


def test_200_equal_requests_are_in_flight_at_once_and_leave_nothing_behind(serve):
    def replies_alive():
        gc.collect()
        return sum(type(one) is Reply for one in gc.get_objects())

    together, before = threading.Barrier(200, timeout=100), replies_alive()
    client = serve(lambda _: say(str(together.wait())))
    with ThreadPoolExecutor(200) as pool:
        replies = list(pool.map(lambda _: post(client).json(), range(200)))
    assert {int(reply["choices"][0]["message"]["content"]) for reply in replies} == set(range(200))
    assert replies_alive() <= before


def test_requests_past_the_limit_of_concurrency_are_refused(serve):
    def ask_again(_request):
        return say(str(post(client).status_code))

    client = serve(ask_again, limits=ServerLimits(max_concurrent=1))
    for _ in range(2):
        assert post(client).json()["choices"][0]["message"]["content"] == "429"


class Logging:
    def __init__(self):
        self.asked, self.log, self.shadows, self.told = 0, {}, SimpleQueue(), []

    def versions(self):
        self.asked += 1
        return Versions(TOLD, ServedVersion(hs.Harness(rules=("Be a shadow.",)), "v2"))

    def served(self, case):
        self.log[case.id] = case

    def shadowed(self, case):
        self.shadows.put(case)
        raise OSError("the disk is full")

    def feedback(self, feedback):
        self.told.append(feedback)
        return feedback.id in self.log


def test_a_shadow_runs_after_the_reply_and_has_no_effect(serve):
    sent, replied, source = [], threading.Event(), Logging()

    @hs.tool(side_effects=True)
    def email() -> None:
        """Send an email."""
        sent.append(1)

    def script(request):
        is_shadow = "Be a shadow." in text_of(request)
        if is_shadow:
            replied.wait(60)
        return finish(str(is_shadow)) if len(request["messages"]) > 2 else call("email")

    client = serve(script, hs.Task("Write.", [], [email]), source)
    ids = [post(client).json()["id"] for _ in range(2)]
    assert source.shadows.empty() and source.asked == 2
    replied.set()
    shadows = [source.shadows.get(timeout=60) for _ in ids]
    assert [(s.id, s.version, s.answer) for s in shadows] == [(i, "v2", "True") for i in ids]
    case = source.log[ids[0]]
    assert (case.input, case.version, case.answer, sent) == ("Hi.", "v1", "False", [1, 1])
    report = {"id": ids[0], "verdict": "wrong", "expected": "Sorry."}
    assert client.post("/feedback", json=report).status_code == 200
    assert source.told[0].model_dump() == report


def test_the_fallback_answers_below_the_versions_threshold(serve, server):
    large = server.model("large", in_turn(say("From the large one.")))
    reply = post(serve(source=Fixed(ServedVersion(hs.Harness(), "v", 1.0)), fallback=large))
    assert reply.json()["choices"][0]["message"]["content"] == "From the large one."
    assert reply.headers["X-Handover"] == "unsure"
