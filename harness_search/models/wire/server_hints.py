"""The faults of servers that are repaired or counted, and the setting that removes each."""

from enum import StrEnum


class Repair(StrEnum):
    CALL_IN_TEXT = "call in text"
    CALL_IN_REASONING = "call in reasoning"
    UNPARSED_CALL = "unparsed call"
    THINKING = "thinking in text"
    OBJECT_ARGUMENTS = "object arguments"
    STRAY_ESCAPES = "stray escapes"
    MERGED_CALLS = "merged calls"
    CALL_IDS = "call ids"
    STREAM = "unasked stream"
    MISSING_USAGE = "missing usage"
    OVER_MAX_TOKENS = "output over max_tokens"
    RUNAWAY = "runaway reply"
    LOWER_MAX_TOKENS = "lowered max_tokens"
    RENAMED_MAX_TOKENS = "renamed max_tokens"
    ID_FORMAT = "id format"
    TURN_ORDER = "turn order"
    TOOL_ROLE = "tool role"
    SYSTEM_ROLE = "system role"
    LATE_SYSTEM_MESSAGE = "late system message"
    IMAGE_IN_RESULT = "image in result"
    ONE_CALL_A_TURN = "one call a turn"
    TEXT_BESIDE_CALLS = "text beside calls"
    REASONING_IN_HISTORY = "reasoning in history"
    NO_LOGPROBS = "no logprobs"
    TEMPLATE_DROPS = "dropped by template"
    NO_TEMPERATURE = "no temperature"
    MODERATED = "moderated"
    REFUSED = "refused request"


TOOL_PARSER = (
    "match the tool parser to the model (vLLM: --enable-auto-tool-choice --tool-call-parser; "
    "llama.cpp: --jinja; Ollama: pull a tag that lists tools)"
)
TEMPLATE = (
    "use a chat template that takes tools (vLLM: --chat-template; llama.cpp: --jinja "
    "--chat-template-file; Ollama: TEMPLATE)"
)
CONTEXT = (
    "raise the server's context (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: "
    "--ctx-size; vLLM: --max-model-len)"
)
_REASONING_PARSER = (
    "match the reasoning parser to the model (vLLM: --reasoning-parser; llama.cpp: "
    "--reasoning-format deepseek)"
)
_OUTPUT_LIMIT = "limit output on the server (llama.cpp: --n-predict; Ollama: num_predict)"
_UPGRADE = "upgrade the server, or the proxy in front of it"

SERVER_HINTS: dict[str, str] = {
    Repair.CALL_IN_TEXT: TOOL_PARSER,
    Repair.CALL_IN_REASONING: _REASONING_PARSER,
    Repair.UNPARSED_CALL: f"these count against the model; if they are many, {TOOL_PARSER}",
    Repair.THINKING: _REASONING_PARSER,
    Repair.OBJECT_ARGUMENTS: _UPGRADE,
    Repair.STRAY_ESCAPES: TOOL_PARSER,
    Repair.MERGED_CALLS: "set parallel_tool_calls = false in the model's settings",
    Repair.CALL_IDS: _UPGRADE,
    Repair.STREAM: "turn off forced streaming in the proxy",
    Repair.MISSING_USAGE: "tokens are estimated; have the server or proxy report usage",
    Repair.OVER_MAX_TOKENS: _OUTPUT_LIMIT,
    Repair.RUNAWAY: _OUTPUT_LIMIT,
    Repair.LOWER_MAX_TOKENS: CONTEXT,
    Repair.RENAMED_MAX_TOKENS: "name the model by its provider, without a base URL",
    Repair.ID_FORMAT: "have it make ids of nine characters (vLLM: --tokenizer-mode mistral)",
    Repair.TURN_ORDER: "the model's own template requires it, so nothing need change",
    Repair.TOOL_ROLE: TEMPLATE,
    Repair.SYSTEM_ROLE: TEMPLATE,
    Repair.LATE_SYSTEM_MESSAGE: "the model's own template takes one, so nothing need change",
    Repair.IMAGE_IN_RESULT: "the server takes images from the user only, so nothing need change",
    Repair.ONE_CALL_A_TURN: "set parallel_tool_calls = false in the model's settings",
    Repair.TEXT_BESIDE_CALLS: _UPGRADE,
    Repair.REASONING_IN_HISTORY: "the server takes no reasoning back, so nothing need change",
    Repair.NO_LOGPROBS: "the fallback goes by faults and length; llama.cpp and vLLM give them",
    Repair.TEMPLATE_DROPS: TEMPLATE,
    Repair.NO_TEMPERATURE: "the model refuses temperature 0, so it samples at its own default",
    Repair.MODERATED: "the provider's content filter stopped these rollouts, so they failed",
    Repair.REFUSED: (
        "these rollouts failed; a harness's tool_choice or response_format needs constrained "
        "decoding (vLLM 0.8.3 or later; llama.cpp: --jinja)"
    ),
}
