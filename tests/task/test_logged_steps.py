import json
import tracemalloc

import pytest
from scripted import call, in_turn, last, say, together, tool_names

import harness_search as hs
from harness_search.cli import main
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.logs import as_solution, load_teacher_traces

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
FIND = {"name": "find", "description": "Finds an order.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FIND}]


def said(role, content):
    return {"role": role, "content": content}


def calls(name="find", call_id="c1", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    written = {"id": call_id, "type": "function", "function": function}
    return said("assistant", None) | {"tool_calls": [written]}


def chat(n=0, prompt="Be brief."):
    return [
        said("system", prompt),
        said("user", "Hi"),
        said("assistant", "Hello"),
        said("user", f"Where is A{n}?"),
        calls(id=f"A{n}"),
        said("tool", f"Oslo {n}") | {"tool_call_id": "c1"},
        said("assistant", f"In Oslo {n}."),
    ]


def requests_of(messages):
    ends = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    return [messages[: at + 1] for at in ends]


def recorded(*requests, tools=TOOLS):
    return [
        {"version": 1, "id": f"r{n}", "messages": messages, "tools": tools, "model": "big"}
        for n, messages in enumerate(requests)
    ]


@pytest.fixture
def write(tmp_path):
    def write(rows, tail=""):
        file = tmp_path / "logs.jsonl"
        file.write_text("".join(json.dumps(row) + "\n" for row in rows) + tail)
        return str(file)

    return write


@pytest.fixture
def check(capsys):
    def check(file):
        main(["check", file, "--json"])
        return json.loads(capsys.readouterr().out)["logs"]

    return check


def steps(source):
    return sorted(load_cases(hs.load_task(source)), key=lambda case: len(case.messages))


def agreement(server, source, script, **options):
    return hs.evaluate(source, model=server.model("small", script), **options).accuracy


def as_tests(*logs, **columns):
    return [{"messages": log, "split": "test", **columns} for log in logs]


def test_each_reply_is_a_case_and_the_model_gets_what_came_before(server, write):
    def repeat(request):
        return call("find", id=" a0") if last(request) == "Where is A0?" else say("Other words.")

    assert agreement(server, write(as_tests(chat(), tools=TOOLS)), repeat) == 1
    sent = sorted(server.requests, key=lambda request: len(request["messages"]))
    assert [last(request) for request in sent] == ["Hi", "Where is A0?", "Oslo 0"]
    assert all(request["tools"] == TOOLS for request in sent)
    assert all(request["messages"][0]["content"] == "Be brief." for request in sent)


ONE_CALL = [said("user", "Find A."), calls(id="A")]


@pytest.mark.parametrize(
    "reply", [say("Your id?"), call("find", id="B"), together(*[call("find", id=i) for i in "AB"])]
)
def test_a_call_step_fails_without_the_same_calls(server, write, reply):
    assert agreement(server, write(as_tests(ONE_CALL)), in_turn(reply)) == 0


def test_a_text_step_fails_on_a_call_or_on_the_judges_word(server, write):
    file = write([*as_tests(chat()[:3]), {"messages": ONE_CALL, "split": "train"}])
    assert agreement(server, file, in_turn(call("find", id="A"))) == 0
    for verdict, score in (("PASS", 1), ("FAIL", 0)):
        judge = server.model("big", in_turn(say(f"VERDICT: {verdict}")))
        assert agreement(server, file, in_turn(say("Hey")), judge=judge) == score


def test_tools_are_inferred_from_all_their_calls(write):
    logs = [
        [said("user", "a"), calls(id="A", n=1, to=[{"x": True}])],
        [*ONE_CALL[:1], calls(n=1.5)],
    ]
    item = {"type": "object", "properties": {"x": {"type": "boolean"}}, "required": ["x"]}
    properties = {"id": {"type": "string"}, "n": {"type": "number"}}
    assert hs.load_task(write(logs)).specs["find"].parameters == {
        "type": "object",
        "properties": properties | {"to": {"type": "array", "items": item}},
        "required": ["n"],
    }


def test_each_log_keeps_its_tools_and_its_prompt(server, write):
    other = [said("system", "Pay."), said("user", "Pay B."), calls("pay")]
    rows = as_tests(chat(), tools=TOOLS) + as_tests(other, tools=[{"name": "pay"}])
    assert hs.load_task(write(rows)).instructions == "Be brief."
    agreement(server, hs.load_task(write(rows), instructions="Be kind."), in_turn(say("Hm.")))
    assert {(r["messages"][0]["content"], *tool_names(r)) for r in server.requests} == {
        ("Be kind.", "find"),
        ("Be kind.\n\nPay.", "pay"),
    }


def test_a_conversation_has_one_split_though_all_open_alike(write):
    cases = steps(write([chat(n) for n in range(20)]))
    assert len(cases) == 60
    assert len({(case.group, case.split) for case in cases}) == 20
    assert {case.split for case in cases} == {"train", "val", "test"}
    assert steps(write([chat(n) for n in reversed(range(20))])) == cases


def test_columns_name_the_messages_and_the_logs_to_keep(write, check):
    file = write([{"traj": chat(n), "reward": reward} for n, reward in enumerate([1.0, 0, True])])
    found = check(f"{file}?messages=traj&keep=reward")
    assert (found["conversations"], found["call_steps"], found["text_steps"]) == (2, 2, 4)
    assert found["dropped"] == {"logs whose `reward` is not true or 1": 1}
    for query, error in {"": r"add \?messages=traj", "?keep=won": "no column 'won'"}.items():
        with pytest.raises(hs.BadInput, match=error):
            steps(file + query)


def test_a_recording_is_joined_without_titles_and_a_cut_line(write, check):
    in_parallel = zip(*(requests_of(chat(n)) for n in range(4)), strict=True)
    title = [said("user", "Give this chat a title: Hi"), said("assistant", "Greeting")]
    rows = recorded(*(one for turn in in_parallel for one in turn)) + recorded(title, tools=[])
    file = write(rows, tail=json.dumps(rows[0])[:60])
    found = check(file)
    assert (found["conversations"], found["call_steps"], found["text_steps"]) == (4, 4, 8)
    assert sorted(found["dropped"].values()) == [1, 1]
    with pytest.raises(hs.BadInput, match="line 14"):
        steps(write(rows, tail="{broken\n" + json.dumps(rows[0])))


def test_a_step_has_the_prompt_of_its_own_request(write):
    requests = [requests_of(chat(prompt=f"It is {n} o'clock."))[n] for n in range(3)]
    cases = steps(write(recorded(*requests)))
    assert [list(case.messages) for case in cases] == [request[:-1] for request in requests]
    assert len({case.group for case in cases}) == 1


@pytest.mark.parametrize("start", [1, 3], ids=["asked again", "history trimmed"])
def test_a_conversation_that_forks_or_is_trimmed_stays_one(write, start):
    more = [chat()[0], *chat()[start:6], said("assistant", "Oslo."), said("user", "And B?")]
    cases = steps(write(recorded(*requests_of(chat()), more[:-1], [*more, calls(id="B")])))
    assert (len(cases), len({case.group for case in cases})) == (5, 1)


def test_a_recording_without_calls_is_graded_on_its_first_turns(write):
    logs = [[*chat()[:1], *chat(n)[3:4], *chat(n)[6:], *chat()[1:3]] for n in range(3)]
    file = write(recorded(*(one for log in logs for one in requests_of(log)), tools=[]))
    assert hs.load_task(file).instructions == "Be brief."
    assert sorted(case.expected for case in steps(file)) == [f"In Oslo {n}." for n in range(3)]


def test_replies_that_cannot_be_cases_are_counted(write, check):
    broken = calls()
    broken["tool_calls"][0]["function"]["arguments"] = '{"id": '
    sound = said("user", [{"type": "input_audio", "input_audio": {}}])
    found = check(
        write([[said("assistant", "Welcome"), *chat()[3:], sound], [*chat()[:4], broken]])
    )
    assert (found["call_steps"], found["text_steps"], len(found["dropped"])) == (1, 2, 3)


def test_duplicates_share_a_split_whatever_their_sessions(write):
    rows = [{"messages": chat(n % 5), "group": f"session {n}"} for n in range(20)]
    assert len({(case.group, case.split) for case in steps(write(rows))}) == 5


def test_sessions_that_share_only_one_conversation_are_not_tied(write):
    rows = [{"messages": log, "group": f"s{n}"} for n in range(5) for log in (chat(n), ONE_CALL)]
    assert len({case.group for case in steps(write(rows))}) == 5


def test_failed_requests_and_empty_logs_are_counted(write, check):
    responses = [{"choices": [{"message": chat()[4]}]}, {"error": {"message": "busy"}}, None]
    rows = [{"request": {"messages": chat()[:4]}, "response": one} for one in responses]
    assert check(write(rows))["dropped"] == {"requests that failed": 2}
    rows = [{"messages": log} for log in (chat(), [], None)]
    assert check(write(rows))["dropped"] == {"logs with no messages": 2}


def test_an_image_that_a_tool_returned_is_not_sent_as_text(write, check):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    found = check(write([[*chat()[:5], chat()[5] | {"content": [image]}, chat()[6]]]))
    assert (found["call_steps"], found["text_steps"]) == (1, 1)
    assert found["dropped"] == {"ends of logs, from where a tool's result holds an image": 1}


def test_export_sends_logs_to_the_proxy(write, tmp_path, capsys):
    assert main(["export", write([chat()]), "--out", str(tmp_path / "out")]) == 1
    assert "harness-search proxy" in capsys.readouterr().err


def test_a_case_without_an_answer_names_the_teacher(write):
    with pytest.raises(hs.BadInput, match="--teacher MODEL"):
        steps(write([{"input": "a"}, {"input": "b"}]))


def test_a_task_with_a_grader_reads_first_turns_and_its_traces_keep_all():
    log = [*chat()[3:], said("user", "Thanks"), said("assistant", "Bye")]
    task = hs.load_task(hs.Task("", [{"messages": log, "split": "train"}], grade=lambda *_: True))
    [case] = load_cases(task)
    trace = load_teacher_traces(task, [case])[case.id]
    assert (case.input, case.step_kind) == ("Where is A0?", None)
    assert (list(trace.history), trace.input, trace.answer) == (log[:-2], "Thanks", "Bye")
    first = load_teacher_traces(task, [case], later_turns=False)[case.id]
    assert (first.history, first.input, first.answer) == ((), "Where is A0?", "In Oslo 0.")
    assert [one.name for one in as_solution(trace, task).calls] == ["find"]


def test_messages_that_end_with_a_request_are_a_history(server):
    rows = [{"messages": chat()[1:4], "expected": "Oslo", "split": "test"}]
    assert agreement(server, hs.Task("Answer.", rows), in_turn(say("Oslo"))) == 1
    assert server.requests[0]["messages"][1:] == chat()[1:4]


def test_memory_grows_with_a_conversations_length(write):
    def peak(turns):
        file = write([[message for n in range(turns) for message in chat(n)[3:]]])
        tracemalloc.start()
        assert len(steps(file)) == 2 * turns
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(600) < 5 * peak(150)


def anthropic(messages):
    use = {"type": "tool_use", "id": "c1", "name": "find", "input": {"id": "A0"}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "Oslo 0"}
    blocks = {4: said("assistant", [use]), 5: said("user", [result])}
    *sent, reply = [blocks.get(at, message) for at, message in enumerate(messages)][1:]
    tools = [{"name": "find", "description": FIND["description"], "input_schema": SCHEMA}]
    return {"request": {"system": "Be brief.", "messages": sent, "tools": tools}, "response": reply}


def responses(messages):
    items = {
        4: {"type": "function_call", "call_id": "c1", "name": "find", "arguments": '{"id": "A0"}'},
        5: {"type": "function_call_output", "call_id": "c1", "output": "Oslo 0"},
    }
    *sent, reply = [items.get(at, message) for at, message in enumerate(messages)][1:]
    request = {"instructions": "Be brief.", "input": sent, "tools": [{"type": "function", **FIND}]}
    return request | {"output": [{"type": "reasoning", "summary": []}, reply]}


def completions(messages):
    response = {"choices": [{"message": messages[-1]}]}
    return {"request": {"messages": messages[:-1], "tools": TOOLS}, "response": response}


def langfuse(messages):
    sent = json.dumps({"messages": messages[:-1], "tools": TOOLS})
    return {
        "type": "GENERATION",
        "trace_id": "t",
        "input": sent,
        "output": json.dumps(messages[-1]),
    }


def langfuse_trace(messages):
    sent = [*messages[:-1], said("tool", TOOLS[0])]
    output = messages[-1]["content"] or messages[-1]
    generation = {"type": "GENERATION", "traceId": "t", "input": sent, "output": output}
    return {"trace": {"id": "t"}, "observations": [{"type": "SPAN", "traceId": "t"}, generation]}


def span_attributes(messages):
    parts = {
        4: {"type": "tool_call", "id": "c1", "name": "find", "arguments": {"id": "A0"}},
        5: {"type": "tool_call_response", "id": "c1", "response": "Oslo 0"},
    }
    system, *sent, reply = [
        {"role": one["role"], "parts": [parts.get(at, {"type": "text", "content": one["content"]})]}
        for at, one in enumerate(messages)
    ]
    return {
        "gen_ai.system_instructions": system["parts"],
        "gen_ai.input.messages": sent,
        "gen_ai.output.messages": [reply],
        "gen_ai.tool.definitions": [{"type": "function", **FIND}],
    }


def otlp(messages):
    pairs = span_attributes(messages).items()
    attributes = [{"key": key, "value": {"stringValue": json.dumps(one)}} for key, one in pairs]
    spans = [{"spanId": "1", "attributes": attributes}, {"spanId": "2", "attributes": []}]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def printed_span(messages):
    return {"context": {"span_id": "1"}, "attributes": span_attributes(messages)}


@pytest.mark.parametrize(
    "form", [anthropic, responses, completions, langfuse, langfuse_trace, otlp, printed_span]
)
def test_every_form_gives_the_same_steps(write, form):
    file = write(map(form, requests_of(chat())))
    cases = steps(file)
    assert [list(case.messages) for case in cases] == [one[:-1] for one in requests_of(chat())]
    assert [case.expected for case in cases] == ["Hello", None, "In Oslo 0."]
    assert cases[1].data["calls"] == [{"name": "find", "arguments": {"id": "A0"}}]
    assert [spec.as_function() for spec in hs.load_task(file).specs.values()] == [FIND]


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ({"run_type": "llm", "inputs": {}}, "LangSmith"),
        ({"spanId": "1", "attributes": {"llm.input_messages.0.message.role": "a"}}, "OpenInf"),
        ({"spanId": "1", "attributes": {"gen_ai.prompt.0.role": "user"}}, "before version 1.37"),
        ({"events": 1, "actor": 2}, "only 'events', 'actor'"),
    ],
)
def test_an_unknown_form_is_refused_by_name(write, row, name):
    with pytest.raises(hs.BadInput, match=name):
        steps(write([row, row]))


@pytest.mark.parametrize("tools", ["find", ["find"], [{"name": 1}], [FIND | {"parameters": 1}]])
def test_tools_that_are_no_definitions_are_refused(write, tools):
    with pytest.raises(hs.BadInput, match="line 1: `tools`"):
        steps(write(as_tests(chat(), tools=tools)))


def test_a_providers_own_tool_costs_only_the_rest_of_its_log(write, check):
    search = [{"type": "web_search_call", "id": "ws"}, said("assistant", "Sunny")]
    asked = said("user", "Weather?")
    rows = [{"messages": m} for m in (chat(0), [*chat(1), asked, *search], [asked, *search])]
    rows.append({"request": {"input": [asked]}, "response": {"output": search}})
    assert len(steps(write(rows))) == 6
    assert check(write(rows))["dropped"] == {
        "ends of logs, from a turn with an item of type `web_search_call`": 1,
        "logs with an item of type `web_search_call`": 2,
    }


def test_a_providers_cut_off_response_is_no_step(write, check):
    def row(n, reason):
        choice = {"message": chat(n)[4], "finish_reason": reason}
        return {"request": {"messages": chat(n)[3:4]}, "response": {"choices": [choice]}}

    file = write([row(0, "tool_calls"), row(1, "length")])
    assert [case.input for case in steps(file)] == ["Where is A0?"]
    assert check(file)["dropped"] == {"replies that were cut off at a token limit": 1}


def test_a_request_on_a_span_and_on_its_event_counts_once(write):
    found = {"gen_ai.input.messages": chat()[3:4], "gen_ai.output.messages": chat()[4:5]}
    span = {"context": {"span_id": "0x1"}, "attributes": found}
    assert len(steps(write([span, {"span_id": "0x1", "attributes": found}]))) == 1


def test_the_spans_of_langfuses_sdk_are_read(write):
    request = {"tools": TOOLS, "messages": chat()[3:4]}
    found = {"type": "generation", "input": json.dumps(request), "output": json.dumps(chat()[4])}
    attributes = {f"langfuse.observation.{key}": value for key, value in found.items()}
    (step,) = steps(write([{"spanId": "1", "attributes": attributes}]))
    assert step.data["calls"] == [{"name": "find", "arguments": {"id": "A0"}}]


def test_the_events_of_older_conventions_are_refused_with_the_setting_to_change(write):
    with pytest.raises(hs.BadInput, match="OTEL_SEMCONV_STABILITY_OPT_IN"):
        steps(write([{"span_id": "0x1", "attributes": {}, "event_name": "gen_ai.choice"}]))
