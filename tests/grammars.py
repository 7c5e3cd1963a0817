"""Runs a grammar on llguidance, the engine that llama.cpp hands it to."""

from llguidance import LLMatcher, LLTokenizer

_BYTES = LLTokenizer("byte")


def accepts(grammar, text):
    matcher = LLMatcher(_BYTES, grammar, log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()
