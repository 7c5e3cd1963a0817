"""A program's environment: ours, with the rollout's address and key in place of models' keys."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness_search.common.environment import own_environment, withheld
from harness_search.common.errors import HarnessSearchError
from harness_search.common.secrets import redact
from harness_search.models.exchange import CallFailed
from harness_search.models.model import KEY_VARIABLES, MODELS_FILE

_PROVIDERS = (
    "OPENAI|ANTHROPIC|CLAUDE|AZURE_(AI|AD|API)|GEMINI|GOOGLE_(API|GENAI|GENERATIVE)|VERTEX(AI)?"
    "|BEDROCK|OPENROUTER|LITELLM|LLM|HF|HUGGING_?FACE|AI21|AI_GATEWAY|ANYSCALE|BASETEN|CEREBRAS"
    "|CODESTRAL|CO_API|COHERE|DASHSCOPE|DEEPINFRA|DEEPSEEK|FEATHERLESS|FIREWORKS|FRIENDLI|GROQ"
    "|HYPERBOLIC|LLAMA|LLAMAFILE|LM_STUDIO|MINIMAX|MISTRAL|MOONSHOT|NEBIUS|NOVITA|NVIDIA|OLLAMA"
    "|PERPLEXITY(AI)?|REPLICATE|SAMBANOVA|TOGETHER(AI)?|VLLM|VOLCENGINE|WATSONX|XAI|ZAI"
    "|HARNESS_SEARCH"
)
_PROVIDER = re.compile(rf"(^|_)({_PROVIDERS})(_|$)", re.I)
_CREDENTIAL = re.compile(r"(^|_)((API)?KEYS?|TOKEN|SECRET|CREDENTIALS|HEADERS)(_|$)", re.I)
_ASSIGNED = re.compile(r"^\s*(?:export\s+)?(\w+)\s*=(.*)", re.MULTILINE)
_NUMBER_OR_FLAG = re.compile(r"""\s*["']?([\d.]+|true|false)["']?\s*(#.*)?""", re.I)
_ABOUT_A_KEY = re.compile(r"api.?key|credential|authenticat|unauthori[sz]ed|bearer|\b401\b", re.I)


def environment(origin: str, key: str, folder: Path, workspace: Path) -> dict[str, str]:
    """All else stays, as the program's own tools need their settings and keys."""
    names = _holding_keys(folder)
    kept = {
        name: value
        # Replaced and not removed, or a `.env` file would fill it in again.
        for name, value in (own_environment() | dict.fromkeys(names, key)).items()
        if not (name in names and name.upper().endswith("HEADERS"))
    }
    direct = ",".join(filter(None, [kept.get("no_proxy") or kept.get("NO_PROXY"), "127.0.0.1"]))
    return kept | {
        "OPENAI_BASE_URL": f"{origin}/v1",
        "OPENAI_API_BASE": f"{origin}/v1",
        "OPENAI_API_KEY": key,
        "ANTHROPIC_BASE_URL": origin,
        "ANTHROPIC_API_URL": origin,
        "ANTHROPIC_API_KEY": key,
        "OPENAI_AGENTS_DISABLE_TRACING": "1",  # it would send each case to OpenAI
        "HARNESS_SEARCH_WORKSPACE": str(workspace),
        "NO_PROXY": direct,
        "no_proxy": direct,
    }


@contextmanager
def without_keys(folder: Path) -> Iterator[None]:
    """For a function, which shares our environment. So does the user's other code."""
    names = _holding_keys(folder)
    try:
        with withheld(names):
            yield
    except HarnessSearchError as error:
        is_ours = isinstance(error.__cause__, CallFailed)
        if names and not is_ours and _ABOUT_A_KEY.search(str(error)):
            error.args = (
                f"{error}. While the agent is a function, models' keys are empty in os.environ: "
                "the function must use the key that it is given, and your other code must read "
                "its own before the run",
            )
        raise


def _holding_keys(folder: Path) -> set[str]:
    """The variables of models' keys, and any other that contains one."""
    names, ours = _key_variables(folder), own_environment()
    keys = [ours.get(name, "").strip() for name in names]
    return {*names, *(name for name, value in ours.items() if redact(value, keys) != value)}


def _key_variables(folder: Path) -> dict[str, str]:
    found = dict(_in_dotenv_files(folder)) | own_environment()
    named = {*KEY_VARIABLES, *_named_in_models_files(folder)}
    return {k: value for k, value in found.items() if k in named or _is_providers_key(k, value)}


def _is_providers_key(name: str, value: str) -> bool:
    """A setting such as `OPENAI_TOKEN_LIMIT=4000` is none."""
    is_named = _PROVIDER.search(name) and _CREDENTIAL.search(name)
    return bool(is_named) and not _NUMBER_OR_FLAG.fullmatch(value)


def _in_dotenv_files(folder: Path) -> Iterator[tuple[str, str]]:
    """Libraries look for the file in the program's folder and those above it."""
    for place in (*reversed(folder.resolve().parents), folder.resolve()):
        with suppress(OSError):
            yield from _ASSIGNED.findall((place / ".env").read_text("utf-8-sig", "replace"))


def _named_in_models_files(folder: Path) -> Iterator[str]:
    for file in (Path.cwd() / MODELS_FILE, folder / MODELS_FILE):
        with suppress(OSError, ValueError):  # a broken file is reported where models are named
            for entry in tomllib.loads(file.read_text(encoding="utf-8-sig")).values():
                if isinstance(entry, dict) and "api_key_env" in entry:
                    yield str(entry["api_key_env"])
