"""Client-side CPU cost of one tool-calling rollout, against mock.py.

    python baseline.py [--steps 20] [--repeat 7] [MODE ...]

Every mode does the same work: three tool schemas, STEPS model calls and a
1 kB observation per call. Each runs in its own process; the mock server's CPU
is excluded. Needs a bytecode cache for import times to be representative.

  fresh         new interpreter per rollout, SDK defaults
  fork-import   fork per rollout from a parent that has only imported the SDK
  fork          fork per rollout from a parent that has run one rollout
  warm          one process, SDK defaults
  quiet         warm, no visualizer
  persist       quiet, with a persistence directory
  tuned         quiet, short prompt, cached tool schemas, litellm's own HTTP route
  direct        tuned, with LLM.generate replaced by an HTTP call
  litellm       bare litellm loop, openai/ route
  litellm-http  bare litellm loop, hosted_vllm/ route
  httpx         bare httpx loop
"""

import argparse
import functools
import gc
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION", OPENHANDS_SUPPRESS_BANNER="1"
)

MODES = [
    "fresh",
    "fork-import",
    "fork",
    "warm",
    "quiet",
    "persist",
    "tuned",
    "direct",
    "litellm",
    "litellm-http",
    "httpx",
]
PROMPT = "Use the tools to answer."


def lookup(key):
    return key + " lorem ipsum" * 83


def schema(name, argument):
    parameters = {
        "type": "object",
        "properties": {argument: {"type": "string"}},
        "required": [argument],
    }
    return {
        "type": "function",
        "function": {"name": name, "description": name, "parameters": parameters},
    }


SCHEMAS = {
    name: schema(name, argument)
    for name, argument in [("lookup", "key"), ("finish", "message"), ("think", "thought")]
}


@functools.cache
def http_client():
    import httpx

    return httpx.Client(trust_env=False, timeout=300, limits=httpx.Limits(max_connections=None))


def post(url, model, messages):
    body = {"model": model, "messages": messages, "tools": list(SCHEMAS.values())}
    return http_client().post(f"{url}/chat/completions", json=body).raise_for_status().json()


def bare_rollout(mode, url, model):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": "go"}]
    while True:
        if mode == "httpx":
            message = post(url, model, messages)["choices"][0]["message"]
        else:
            import litellm

            litellm.suppress_debug_info = True
            route = "openai" if mode == "litellm" else "hosted_vllm"
            response = litellm.completion(
                f"{route}/{model}",
                messages,
                tools=list(SCHEMAS.values()),
                api_base=url,
                api_key="unused",
            )
            message = response.choices[0].message.model_dump(exclude_none=True)
        call = message["tool_calls"][0]
        if call["function"]["name"] == "finish":
            return
        result = lookup(**json.loads(call["function"]["arguments"]))
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]


# The SDK rejects classes defined inside functions, so they sit at module level
# behind a switch that lets the bare modes skip the import.
if __name__ != "__main__" or "--with-sdk" in sys.argv:
    from litellm import ModelResponse
    from openhands.sdk import (
        LLM,
        Action,
        Agent,
        Conversation,
        Observation,
        Tool,
        ToolDefinition,
        register_tool,
    )
    from openhands.sdk.llm import LLMResponse, Message, MetricsSnapshot
    from openhands.sdk.tool import ToolExecutor
    from pydantic import PrivateAttr

    class LookupAction(Action):
        key: str

    class LookupObservation(Observation):
        pass

    class LookupExecutor(ToolExecutor):
        def __call__(self, action, conversation=None):
            return LookupObservation.from_text(lookup(action.key))

    class LookupTool(ToolDefinition[LookupAction, LookupObservation]):
        @classmethod
        def create(cls, conv_state=None):
            return [cls(description="lookup", action_type=LookupAction, executor=LookupExecutor())]

    class CachedSchemaLLM(LLM):
        def generate(self, messages, tools=None, **kwargs):
            return super().generate(messages, [FixedSchema(t.name) for t in tools], **kwargs)

        async def agenerate(self, messages, tools=None, **kwargs):
            return await super().agenerate(messages, [FixedSchema(t.name) for t in tools], **kwargs)

    class FixedSchema:
        def __init__(self, name):
            self.name = name

        def to_openai_tool(self, **_):
            return SCHEMAS[self.name]

    class DirectLLM(LLM):
        """A floor for the SDK's agent loop: no retries, accounting or error mapping."""

        _sent: list = PrivateAttr(default_factory=list)

        def generate(self, messages, tools=None, **_):
            # Valid only while history is append-only, that is without a condenser.
            self._sent += self._to_chat_dicts(messages[len(self._sent) :])
            raw = ModelResponse(**post(self.base_url, self.model, self._sent))
            message = Message.from_llm_chat_message(raw.choices[0].message)
            return LLMResponse(message=message, metrics=MetricsSnapshot(), raw_response=raw)

    register_tool("lookup", LookupTool)


def conversation(mode, url, model, workspace, **options):
    tuned = mode in ("tuned", "direct")
    llm_class = {"tuned": CachedSchemaLLM, "direct": DirectLLM}.get(mode, LLM)
    llm = llm_class(
        model=f"{'hosted_vllm' if tuned else 'openai'}/{model}", base_url=url, api_key="unused"
    )
    agent = Agent(llm=llm, tools=[Tool(name="lookup")], system_prompt=PROMPT if tuned else None)
    if tuned or mode in ("quiet", "persist"):
        options["visualizer"] = None
    if mode == "persist":
        options["persistence_dir"] = Path(workspace, "state")
    return Conversation(agent, workspace=workspace, **options)


def sdk_rollout(mode, url, model):
    with tempfile.TemporaryDirectory() as workspace:
        chat = conversation(mode, url, model, workspace)
        try:
            chat.send_message("go")
            chat.run()
            assert chat.state.execution_status.value == "finished"
        finally:
            chat.close()


def in_fork(function):
    if (pid := os.fork()) == 0:
        code = 1
        try:
            function()
            code = 0
        finally:
            os._exit(code)
    assert os.waitpid(pid, 0)[1] == 0


def cpu_seconds(function):
    def now():
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    start = now()
    function()
    return now() - start


def worker(mode, url, steps, repeat):
    rollout = sdk_rollout if "--with-sdk" in sys.argv else bare_rollout
    run = functools.partial(rollout, mode, url, f"steps-{steps}")
    if mode == "fresh":
        run()
        return []
    if mode != "fork-import":
        rollout(mode, url, "steps-3")
    if mode.startswith("fork"):
        gc.freeze()
        run = functools.partial(in_fork, run)
    return [cpu_seconds(run) for _ in range(repeat)]


def measure(mode, url, steps, repeat):
    with tempfile.NamedTemporaryFile("r") as result:
        command = [sys.executable, __file__, mode, "--url", url, "--result", result.name]
        command += ["--steps", str(steps), "--repeat", str(repeat)]
        if not mode.startswith(("litellm", "httpx")):
            command.append("--with-sdk")

        def spawn():
            done = subprocess.run(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
            )
            if done.returncode:
                sys.exit(f"{mode} failed:\n{done.stderr[-2000:]}")

        if mode == "fresh":
            return [cpu_seconds(spawn) for _ in range(min(repeat, 3))]
        spawn()
        return json.load(result)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("modes", nargs="*", default=MODES)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--repeat", type=int, default=7)
    parser.add_argument("--url", help=argparse.SUPPRESS)
    parser.add_argument("--result", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--with-sdk", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.modes) - set(MODES):
        parser.error(f"unknown modes: {sorted(unknown)}")
    if args.url:
        args.result.write_text(json.dumps(worker(args.modes[0], args.url, args.steps, args.repeat)))
        return
    with mock.serve() as url:
        for mode in args.modes:
            times = [1000 * seconds for seconds in measure(mode, url, args.steps, args.repeat)]
            median = statistics.median(times)
            print(
                f"{mode:13}{median:9.0f} ms/rollout {median / args.steps:8.2f} ms/step"
                f"   range {min(times):.0f}-{max(times):.0f}, n={len(times)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
