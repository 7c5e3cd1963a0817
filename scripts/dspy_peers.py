"""dspy's optimizers on a task of labels or logged steps, for `bench_data.py`.

dspy gets what our search gets: the instructions, the labels or the tools' schemas, decoding that is
held to them, the embedding model, the train and validation cases, and the same client and grader.
"""

import contextlib
import copy
import io
import json
import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from harness_search.models.wire.hosted import load_litellm

load_litellm()  # or dspy would import it with its downloads

# ruff: noqa: E402
import dspy
import pydantic
from dspy import lm15
from dspy.utils.exceptions import AdapterParseError

from harness_search.common.data import as_text
from harness_search.models.content import text_of
from harness_search.models.exchange import Request
from harness_search.task.score import Call
from harness_search.task.session import Session

DEMO_MESSAGES = 2
"""A demonstration shows the end of its conversation. The case at hand is shown whole."""
SEEDS = (-2, -1, *range(16), -3)
"""The random search's 19 candidates. Zero-shot (-3) comes last, or it could take all the time."""


class Engine:
    """Sends dspy's requests through our client, until a deadline."""

    def __init__(self, ask, answer_schema, max_tokens):
        """dspy's own schema would make every optional parameter required, so this one is sent."""
        self._ask, self._lock = ask, threading.Lock()
        schema = {"name": "outputs", "schema": _object(answer=answer_schema)}
        form = {"type": "json_schema", "json_schema": schema}
        self._settings = {"response_format": form, "max_tokens": max_tokens}
        self.deadline, self.tokens = math.inf, 0
        self.failure = None
        """dspy would score an outage as a wrong answer."""

    def complete(self, request):
        if self.failure or time.monotonic() > self.deadline:
            raise TimeoutError
        messages = [{"role": "system", "content": _text(request.system)}]
        messages += [{"role": one.role, "content": _text(one.parts)} for one in request.messages]
        try:
            reply = self._ask(Request(messages, settings=self._settings))
        except Exception as error:
            self.failure = error
            raise
        with self._lock:
            self.tokens += reply.usage.input_tokens + reply.usage.output_tokens
        # dspy repairs the JSON of a reply that was cut off.
        message = lm15.Message.assistant([lm15.TextPart(reply.text or "(empty)")])
        return lm15.Response(
            id=None, model="client", message=message, finish_reason="stop", usage=lm15.Usage()
        )

    def raise_failure(self):
        if self.failure:
            raise self.failure


class Adapter(dspy.JSONAdapter):
    def user_message_output_requirements(self, signature):
        """dspy would list every label again here, where no server has it cached."""
        return "Respond with a JSON object with the field `answer`."


class Peer:
    def __init__(self, data, ask, workers):
        self._data, self._workers = data, workers
        self._cases = {case.id: case for case in (*data.train, *data.val, *data.measured)}
        solved = [*data.train, *data.val]
        if data.has_steps:
            schema = _step_schema(data.task, solved)
            answer = _type_of(schema)
        else:
            schema, answer = {"type": "string", "enum": data.labels}, Literal[tuple(data.labels)]
        fields = {"conversation": (str, dspy.InputField()), "answer": (answer, dspy.OutputField())}
        self._student = dspy.Predict(dspy.Signature(fields, data.task.instructions))
        longest = max(len(json.dumps(self._answer(case), indent=1)) for case in solved)
        self._engine = Engine(ask, schema, max_tokens=longest // 2 + 32)
        self._lm = dspy.BaseLM("client", engine=self._engine, cache=False, num_retries=0)

    def knn(self, k, embed):
        """Without bootstrapping, which would put the model's guesses in the labels' place."""

        def vectors(texts):
            ends = (text.removeprefix("conversation: ").split("\n") for text in texts)
            return embed(["\n".join(lines[-DEMO_MESSAGES:]) for lines in ends])

        demos = [self._example(case, DEMO_MESSAGES) for case in self._data.train + self._data.val]
        optimizer = dspy.KNNFewShot(
            k, demos, dspy.Embedder(vectors, caching=False),
            max_bootstrapped_demos=0, max_labeled_demos=k,
        )  # fmt: skip
        return optimizer.compile(self._student), f"k={k}"

    def random_search(self, seconds, val_cases):
        """One candidate at a time, so that the best so far outlives the deadline."""
        self._engine.deadline = time.monotonic() + seconds
        val = random.Random(0).sample(self._data.val, len(self._data.val))
        valset = [self._example(case) for case in val[:val_cases]]
        demos = [self._example(case, DEMO_MESSAGES) for case in self._data.train + val[val_cases:]]
        random.Random(0).shuffle(demos)
        scored = []
        with _quiet(), dspy.context(lm=self._lm, adapter=Adapter()):
            optimizer = dspy.BootstrapFewShotWithRandomSearch(
                self._metric, metric_threshold=1, num_threads=self._workers, max_errors=10**9
            )
            for seed in SEEDS:
                found = optimizer.compile(
                    self._student, trainset=demos, valset=valset, restrict=[seed]
                )
                self._engine.raise_failure()
                if time.monotonic() > self._engine.deadline:
                    break
                scored += found.candidate_programs
        self._engine.deadline = math.inf
        note = f"{len(scored)} of {len(SEEDS)} candidates scored on {len(valset)} cases"
        if not scored:  # its first candidate, which needs no call to make
            return dspy.LabeledFewShot().compile(self._student, trainset=demos), note
        return max(scored, key=lambda one: one["score"])["program"], note

    def measure(self, program, cases):
        """The score of each case, and the tokens of all."""

        def score(case):
            example = self._example(case)
            with dspy.context(lm=self._lm, adapter=Adapter()):
                try:
                    return self._metric(example, program(**example.inputs()))
                except AdapterParseError:
                    return 0.0
                finally:
                    self._engine.raise_failure()

        self._engine.tokens = 0
        with _quiet(), ThreadPoolExecutor(self._workers) as pool:
            scores = list(pool.map(score, cases))
        return dict(zip((case.id for case in cases), scores, strict=True)), self._engine.tokens

    def _example(self, case, last_messages=0):
        messages = case.messages or [{"role": "user", "content": case.input}]
        lines = [_line(one) for one in messages if one["role"] != "system"][-last_messages:]
        fields = {"conversation": "\n".join(lines), "answer": self._answer(case)}
        return dspy.Example(case=case.id, **fields).with_inputs("conversation")

    def _answer(self, case):
        if case.step_kind == "call":
            return {"calls": [self._in_schema_order(call) for call in case.data["calls"]]}
        return {"text": case.expected} if case.step_kind else as_text(case.expected)

    def _in_schema_order(self, call):
        """A grammar takes the arguments in no other."""
        given = call["arguments"]
        known = self._data.task.specs[call["name"]].parameters.get("properties", {})
        return {
            "name": call["name"],
            "arguments": {k: given[k] for k in known if k in given} | given,
        }

    def _metric(self, example, prediction, trace=None):
        with Session(self._data.task, self._cases[example.case]) as session:
            if not self._data.has_steps:
                return session.grade(prediction.answer).value
            step = prediction.answer.root
            calls = [call for call in step.get("calls") or () if isinstance(call, dict)]
            session.calls += [Call(str(c.get("name")), c.get("arguments", {})) for c in calls]
            return session.grade(str(step.get("text", ""))).value


def _step_schema(task, solved):
    """Calls or a text."""
    tools = [
        _object(
            name={"const": spec.name}, arguments={"additionalProperties": False} | spec.parameters
        )
        | {"description": spec.description}
        for spec in task.specs.values()
    ]
    most = max(1, *(len(case.data["calls"]) for case in solved if case.step_kind == "call"))
    calls = {"type": "array", "items": {"anyOf": tools}, "minItems": 1, "maxItems": most}
    speaks = any(case.step_kind == "text" for case in solved)
    return {"anyOf": [_object(calls=calls), *[_object(text={"type": "string"})] * speaks]}


def _type_of(schema):
    class NextMessage(pydantic.RootModel[dict]):
        @classmethod
        def __get_pydantic_json_schema__(cls, *_):
            return copy.deepcopy(schema)

    return NextMessage


def _object(**properties):
    required = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties} | required


def _line(message):
    calls = (call["function"] for call in message.get("tool_calls") or ())
    parts = [text_of(message), *(f"{call['name']}({call['arguments']})" for call in calls)]
    return " ".join(f"{message['role']}: {' '.join(parts)}".split())


def _text(parts):
    return parts if isinstance(parts, str) else "".join(part.text for part in parts or ())


@contextlib.contextmanager
def _quiet():
    """dspy prints progress bars, and logs each call that the deadline refuses."""
    dspy.disable_logging()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield
