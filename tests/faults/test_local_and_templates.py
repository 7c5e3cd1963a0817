"""What the model reads is what was sent, and `local/` loads and drives the right model."""

import json
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
from grammars import accepts
from huggingface_hub.errors import LocalEntryNotFoundError
from scripted import Raw, Server, call, error, finish, last, say, text_of, together

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")

EXAMPLE = {
    "input": "Where is B2?",
    "calls": [{"name": "find_parcel", "arguments": {"code": "B2"}, "result": "In Lima."}],
    "answer": "Lima",
}


def find_parcel(code: str) -> str:
    """Say where a parcel is."""
    return "In Oslo."


def task(*tools, inputs=("Where is A7?",), instructions="Be brief."):
    rows = [
        {"id": f"c{n}", "input": text, "expected": "Oslo", "split": "test"}
        for n, text in enumerate(inputs)
    ]
    return hs.Task(instructions, rows, [hs.tool(tool, side_effects=False) for tool in tools])


def measure(task, model, **harness):
    return hs.evaluate(task, hs.Harness(**harness), model=model, workers=1).measurements["harness"]


def render(request, drops=()):
    """A chat template."""
    parts = [] if "tools" in drops else [json.dumps(request.get("tools", ""))]
    for message in request["messages"]:
        if message["role"] not in drops:
            calls = message.get("tool_calls", [])[: 1 if "second call" in drops else None]
            shown = [] if "calls" in drops else [one["function"]["arguments"] for one in calls]
            parts += [message.get("content") or "", *shown]
    return "\n".join(parts)


class TemplateServer(Server):
    """Also has the routes by which llama.cpp and vLLM show their template."""

    def __init__(self, kind="llamacpp", drops=(), source="", failures=()):
        super().__init__()
        self.renders = self.listings = 0
        self.failures = iter(failures)

        class Handler(self.RequestHandlerClass):
            def do_GET(self):
                self.server.listings += 1
                shown = {"data": [{"owned_by": kind}], "chat_template": source}
                self.reply(next(self.server.failures, Raw(200, shown)))

            def do_POST(self):
                if self.path.endswith("/chat/completions"):
                    return super().do_POST()
                self.server.renders += 1
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                prompt = render(request, drops)
                routes = {
                    ("llamacpp", "/apply-template"): {"prompt": prompt},
                    ("vllm", "/tokenize"): {"token_strs": list(prompt)},
                }
                return self.reply(Raw(200, routes[kind, self.path]))

        self.RequestHandlerClass = Handler


@pytest.fixture
def llama_cpp(monkeypatch):
    """Stands a scripted server in for the one that `local/` starts. Gives the files it loads."""

    def install(server, script):
        loaded = []

        def start(params):
            loaded.append(SimpleNamespace(file=Path(params.model.path), context=params.n_ctx))
            return SimpleNamespace(listening_address=server.url.removesuffix("/v1"))

        monkeypatch.setattr("xllamacpp.Server", start)
        server.scripts["local"] = script
        return loaded

    return install


def gguf(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"GGUF")
    return path


def reading(drops):
    """A model that acts on what its template shows it."""

    def script(request):
        prompt = render(request, drops)
        if "Be brief." not in prompt or "Say where a parcel is." not in prompt:
            return say("I cannot help.")
        if "Where is B2?" in prompt and not ('"B2"' in prompt and "Lima" in prompt):
            return say("")
        is_done = '"A7"' in prompt and '"A8"' in prompt and "In Oslo." in prompt
        if "grammar" in request:
            code = "A8" if '"A7"' in prompt else "A7"
            return say('finish(message="Oslo")' if is_done else f'find_parcel(code="{code}")')
        calls = together(call("find_parcel", code="A7"), call("find_parcel", code="A8"))
        if request.get("tools"):
            return finish("Oslo") if is_done else calls
        written = (json.dumps(one["function"]) for one in calls["tool_calls"])
        return say("Oslo" if is_done else "".join(f"<tool_call>{w}</tool_call>" for w in written))

    return script


@pytest.mark.parametrize(
    ("kind", "drops"),
    [
        ("llamacpp", ["calls"]),
        ("llamacpp", ["tools", "calls"]),
        ("llamacpp", ["second call"]),
        ("vllm", ["calls"]),
        ("vllm", ["tool"]),
        ("vllm", ["system"]),
    ],
)
def test_what_a_servers_template_drops_is_sent_as_text(kind, drops):
    with TemplateServer(kind, drops) as server:
        measured = measure(
            task(find_parcel), server.model("small", reading(drops)), examples=[EXAMPLE]
        )
    assert measured.accuracy.value == 1
    assert measured.repairs["dropped by template"] >= 1
    assert len(server.requests) == 2


@pytest.mark.parametrize(("kind", "is_probed"), [("vllm", True), ("library", False)])
def test_a_sound_template_or_an_unknown_server_gets_requests_as_they_are(kind, is_probed):
    with TemplateServer(kind) as server:
        measured = measure(task(find_parcel), server.model("small", reading(())))
    assert (measured.accuracy.value, measured.repairs) == (1, {})
    assert (len(server.requests), bool(server.renders)) == (2, is_probed)


@pytest.mark.parametrize(
    ("failures", "listings", "renders"),
    [([], 1, 4), ([error(500)] * 200, 1, 0), ([error(503)] * 200, 2, 0), ([Raw(None)] * 200, 2, 0)],
)
def test_calls_that_start_together_share_one_probe(failures, listings, renders):
    cases = task(inputs=[f"A{n}?" for n in range(200)])
    with TemplateServer(failures=failures) as server:
        model = server.model("small", lambda request: say("Oslo"))
        measured = hs.evaluate(cases, model=model, workers=200).measurements["harness"]
    assert (measured.accuracy.value, len(server.requests)) == (1, 200)
    assert (server.listings, server.renders) == (listings, renders)


def test_a_reply_from_before_a_late_probe_is_paid_for_and_not_scored():
    with TemplateServer(drops=["tools", "calls"], failures=[error(503)]) as server:
        run = hs.evaluate(task(find_parcel), model=server.model("small", reading(["tools"])))
    assert (run.measurements["harness"].accuracy.value, len(server.requests)) == (1, 3)
    assert run.spent_usd == pytest.approx(server.billed_usd)


def test_a_required_call_is_still_required_when_the_tools_go_as_text():
    def script(request):
        first, *_ = request["response_format"]["json_schema"]["schema"]["anyOf"]
        name = first["properties"]["name"]["const"]
        return say(json.dumps({"name": name, "arguments": {"code": "A7"}}))

    hooks = {"done": {"kind": "stop_after", "tools": ["find_parcel"]}}
    harness = hs.Harness(decoding={"require_tool_call": True}, hooks=hooks)
    with TemplateServer(drops=["tools", "calls"]) as server:
        model = server.model("small", script)
        assert hs.solve(task(find_parcel), harness, "A7?", model=model) == "In Oslo."


@pytest.mark.parametrize("drops", [["calls"], ["tools", "calls"]])
def test_a_local_template_that_mentions_tools_is_judged_by_what_it_shows(
    llama_cpp, tmp_path, drops
):
    with TemplateServer(drops=drops, source="{% if tools %}") as server:
        llama_cpp(server, reading(drops))
        model = f"local/{gguf(tmp_path / 'm.gguf')}"
        assert measure(task(find_parcel), model, examples=[EXAMPLE]).accuracy.value == 1


def test_a_local_model_can_write_the_calls_that_its_examples_show(llama_cpp, tmp_path):
    def play_music(genre: str = "", artist: str = "", volume: int = 5) -> str:
        """Play music."""
        return f"{artist} at {volume}"

    def imitate(request):
        shown = request["messages"][2]["content"]
        return say(shown if accepts(request["grammar"], shown) else 'finish("stuck")')

    made = {"name": "play_music", "arguments": {"volume": 9, "artist": "Björk"}}
    harness = hs.Harness(
        examples=[{"input": "Loud Björk.", "calls": [made]}],
        hooks={"done": {"kind": "stop_after", "tools": ["play_music"]}},
    )
    with TemplateServer(drops=["tools", "calls"]) as server:
        llama_cpp(server, imitate)
        model = f"local/{gguf(tmp_path / 'm.gguf')}"
        assert hs.solve(task(play_music), harness, "Again.", model=model) == "Björk at 9"


def ollama(context, script):
    """Keeps the system message, and as many of the latest messages as fit."""

    def truncating(request):
        system, *rest = request["messages"]
        while (tokens := len(render(request | {"messages": [system, *rest]})) // 4) > context:
            if len(rest) == 1:
                break
            del rest[0]
        usage = {"prompt_tokens": min(tokens, context), "completion_tokens": 5}
        return script(request) | {"usage": usage}

    return truncating


def many_examples(count):
    return [{"input": f"Ticket {n}: " + "late box " * 20, "answer": "Lima"} for n in range(count)]


@pytest.mark.parametrize(("context", "examples"), [(4096, 370), (4096, 150), (3000, 200)])
def test_examples_that_ollama_drops_stop_the_run(server, context, examples):
    model = server.model("small", ollama(context, lambda request: say("Oslo")))
    with pytest.raises(hs.HarnessSearchError, match="OLLAMA_CONTEXT_LENGTH"):
        measure(task(), model, examples=many_examples(examples))
    assert len(server.requests) == 1


def test_examples_that_nearly_fit_are_found_by_comparing_cases(server):
    model = server.model("small", ollama(4096, lambda request: say("Oslo")))
    cases = task(inputs=["A7?", "Where is it? " * 80])
    with pytest.raises(hs.HarnessSearchError, match="OLLAMA_CONTEXT_LENGTH"):
        measure(cases, model, examples=many_examples(82))


@pytest.mark.parametrize(("context", "words"), [(4096, 2000), (4096, 700), (5000, 300)])
def test_results_that_push_the_request_out_stop_the_run(server, context, words):
    def read_page(page: int) -> str:
        """Read a page."""
        return f"{page} " + "word " * words

    def script(request):
        read = text_of(request).count("word") // words
        return finish("Oslo") if read * words * 5 > context * 4.4 else call("read_page", page=read)

    with pytest.raises(hs.HarnessSearchError, match="OLLAMA_CONTEXT_LENGTH"):
        measure(task(read_page), server.model("small", ollama(context, script)))


def test_a_prompt_that_fits_or_is_mostly_cached_does_not_stop_the_run(server):
    def cached(request):
        usage = {"prompt_tokens": len(last(request)) // 4 + 5, "completion_tokens": 5}
        return say("Oslo", usage=usage)

    cases = task(inputs=["A7?", "Where is it? " * 80, "And A8?"])
    for name, script in (("fits", ollama(20_000, lambda request: say("Oslo"))), ("warm", cached)):
        measured = measure(cases, server.model(name, script), examples=many_examples(370))
        assert measured.accuracy.value == 1


@pytest.mark.parametrize(
    "text",
    [
        "It is late.</think>delivery",
        "It is late. </think> delivery",
        "It ends with `</think>`, so late.</think>delivery",
        "late[/THINK]delivery",
        "<think>late</think><think>very</think>delivery",
        "<|channel|>analysis<|message|>late<|end|><|channel|>final<|message|>delivery",
    ],
)
def test_thinking_is_never_part_of_the_answer(server, text):
    model = server.model("small", lambda request: say(text))
    assert hs.solve(task(), hs.Harness(), "Why?", model=model) == "delivery"


@pytest.mark.parametrize(
    "text",
    ['{"tag": "a</think>b"}', "The tag </think> ends it.", "```\n</think>\n```", "Say '</think>'."],
)
def test_an_answer_that_mentions_the_tag_is_kept_whole(server, text):
    model = server.model("small", lambda request: say(text))
    assert hs.solve(task(), hs.Harness(), "Why?", model=model) == text


@pytest.mark.parametrize(
    ("source", "expected"), [("<think>", (0.6, 8192, 16384)), ("", (0, 1024, 8192))]
)
def test_a_thinking_model_samples_and_has_room_to_think(llama_cpp, tmp_path, source, expected):
    with TemplateServer(source=source) as server:
        loaded = llama_cpp(server, lambda request: say("Oslo"))
        hs.solve(task(), hs.Harness(), "A7?", model=f"local/{gguf(tmp_path / 'm.gguf')}")
    (sent,) = server.requests
    assert (sent["temperature"], sent["max_tokens"], loaded[-1].context) == expected


@pytest.mark.parametrize(
    ("source", "decoding", "calls"),
    [("<think>", {}, 4), ("<think>", {"temperature": 0}, 2), ("", {}, 2)],
)
def test_cases_share_only_a_greedy_reply(llama_cpp, tmp_path, source, decoding, calls):
    with TemplateServer(source=source) as server:
        llama_cpp(server, lambda request: say("Oslo"))
        measure(task(inputs=["A7?"] * 4), f"local/{gguf(tmp_path / 'm.gguf')}", decoding=decoding)
    assert len(server.requests) == calls


SHARDS = [f"Q8_0/m-Q8_0-0000{n}-of-00003.gguf" for n in (1, 2, 3)]


@pytest.fixture
def load(llama_cpp):
    """The file that `local/<source>` loads."""
    with TemplateServer() as server:
        loaded = llama_cpp(server, lambda request: say("Oslo"))

        def run(source):
            hs.solve(task(), hs.Harness(), "A7?", model=f"local/{source}")
            return loaded[-1].file

        yield run


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A repository, whose `files` are downloaded to `folder`."""
    repo = SimpleNamespace(name=f"acme/{tmp_path.name}", files={}, folder=tmp_path / "cache")

    def one(_, name):
        (file := gguf(repo.folder / name)).write_text(repo.files[name])
        return str(file)

    def snapshot(_, *, local_files_only=False, **patterns):
        if local_files_only and not repo.folder.exists():
            raise LocalEntryNotFoundError("not here")
        if not local_files_only:
            for name in huggingface_hub.utils.filter_repo_objects(repo.files, **patterns):
                one(_, name)
        return str(repo.folder)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", one)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot)
    monkeypatch.setattr(huggingface_hub.HfApi, "list_repo_files", lambda *_: list(repo.files))
    return repo


def files_in(folder):
    return sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())


def test_a_folder_gives_its_model_and_not_the_projector(load, tmp_path):
    for name in ("mmproj-Q8_0.gguf", "m-Q4_K_M.gguf", "m-Q8_0-00002-of-00003.gguf"):
        gguf(tmp_path / "model" / name)
    assert load(tmp_path / "model").name == "m-Q4_K_M.gguf"
    with pytest.raises(hs.HarnessSearchError, match="vision projector"):
        load(tmp_path / "model/mmproj-Q8_0.gguf")
    with pytest.raises(hs.HarnessSearchError, match=r"00001-of-00003\.gguf is missing"):
        load(tmp_path / "model/m-Q8_0-00002-of-00003.gguf")


@pytest.mark.parametrize(("named", "here"), [("", []), ("", SHARDS[:1]), (f"/{SHARDS[1]}", [])])
def test_every_shard_of_one_build_is_downloaded(load, hub, named, here):
    hub.files = dict.fromkeys(["MMPROJ-Q8_0.gguf", "m-Q4_0.gguf", *reversed(SHARDS)], "GGUF")
    for name in here:
        gguf(hub.folder / name)
    assert load(hub.name + named) == hub.folder / SHARDS[0]
    assert files_in(hub.folder) == SHARDS


def test_a_model_that_cannot_be_converted_is_refused_before_its_weights_are_downloaded(load, hub):
    hub.files = dict.fromkeys(["tokenizer.json", "tokenizer_config.json"], "{}")
    hub.files |= {"config.json": '{"model_type": "qwen3"}', "model.safetensors": "weights"}
    with pytest.raises(hs.HarnessSearchError, match="name a GGUF build"):
        load(hub.name)
    assert "model.safetensors" not in files_in(hub.folder)


def test_smollm3_is_converted_from_safetensors(load, tmp_path, monkeypatch):
    import numpy as np
    from gguf import GGUFReader
    from safetensors.numpy import save_file

    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *_: tmp_path)
    sizes = ("max_position_embeddings", "hidden_size", "intermediate_size", "num_hidden_layers")
    counts = ("num_attention_heads", "num_key_value_heads", "bos_token_id", "eos_token_id")
    config = dict.fromkeys(sizes, 32) | dict.fromkeys(counts, 1)
    config |= {"model_type": "smollm3", "rms_norm_eps": 1e-6, "rope_theta": 5e6}
    tokenizer = {
        "added_tokens": [{"id": 2, "content": "<think>", "special": False}],
        "pre_tokenizer": {"pretokenizers": [{"type": "Split"}, {"type": "ByteLevel"}]},
        "model": {"vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"]]},
    }
    (folder := tmp_path / "model").mkdir()
    for name, content in {"config": config, "tokenizer": tokenizer, "tokenizer_config": {}}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    save_file({"model.embed_tokens.weight": np.ones((3, 32), "f4")}, folder / "model.safetensors")
    fields = GGUFReader(load(folder)).fields
    assert fields["general.architecture"].contents() == "smollm3"
    assert fields["tokenizer.ggml.pre"].contents() == "smaug-bpe"
