"""Serves a GGUF file in this process, on the CPU, with llama.cpp's server."""

import json
import os
import queue
import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, describe
from harness_search.models.local.files import find_gguf
from harness_search.models.wire.connections import fetch

CONTEXT_TOKENS = 8192
MAX_TOKENS = 1024  # on a CPU, a runaway reply of 4,096 tokens takes minutes
THINKING_CONTEXT_TOKENS = 16384
THINKING_DEFAULTS = {"max_tokens": 8192, "temperature": 0.6, "top_p": 0.95}
"""The sampling that Qwen3 and SmolLM3 ask for. Greedy thinking tends to repeat itself."""
_THINKS = re.compile(r"<think>|\[THINK\]|enable_thinking|<\|channel\|>analysis")
TIMEOUT_S = 3600
PROMPT_CACHE_MIB = 256
DRAFT_AFTER, DRAFT_TOKENS = 10, 15
"""A reply that has copied so many tokens is guessed to copy more. Checking the guess in one
batch gives the same text at twice the speed, and small models copy a great deal."""


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


REPLICAS = min(2, _cores())
"""Two servers that share the weights beat one with twice the threads, whose barriers stall
whenever another program takes a core."""


class LocalServer:
    def __init__(self, file: Path) -> None:
        self.defaults: Json = {"max_tokens": MAX_TOKENS, "temperature": 0.0}
        self._file = file
        self._key = secrets.token_hex(16)  # other programs can reach a loopback port
        self._servers: list[Any] = []
        self._drafts = True
        self._idle: queue.LifoQueue[Any] = queue.LifoQueue()
        self._starting = threading.Lock()
        self._context_tokens = _context_tokens(CONTEXT_TOKENS)
        first = self._start()
        headers = {"Authorization": f"Bearer {self._key}"}
        props = fetch(f"{first.listening_address}/props", headers, None, TIMEOUT_S)
        if _THINKS.search(json.loads(props)["chat_template"]):
            self.defaults |= THINKING_DEFAULTS
            if (wanted := _context_tokens(THINKING_CONTEXT_TOKENS)) != self._context_tokens:
                del first, self._servers[:]
                self._context_tokens = wanted
                first = self._start()
        self._idle.put(first)

    @contextmanager
    def replica(self, *, logprobs: bool) -> Iterator[Json]:
        """Take a server for one call, and give its address, key and time limit."""
        with self._starting:
            if logprobs and self._drafts:  # llama.cpp calls each drafted token certain
                self._drafts, self._servers, self._idle = False, [], queue.LifoQueue()
            if self._idle.empty() and len(self._servers) < REPLICAS:
                self._idle.put(self._start())
            idle = self._idle
        server = idle.get()
        try:
            yield {
                "api_base": f"{server.listening_address}/v1",
                "api_key": self._key,
                "timeout": TIMEOUT_S,
            }
        finally:
            idle.put(server)

    def _start(self) -> Any:
        import xllamacpp

        params = xllamacpp.CommonParams()
        params.model.path = str(self._file)
        params.api_keys = [self._key]
        params.n_ctx = self._context_tokens
        params.n_parallel = 1
        params.cache_ram_mib = PROMPT_CACHE_MIB
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(8, _cores() // 4 or 1)
        params.n_threads_http = 2
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
        if self._drafts:
            kinds, copies = xllamacpp.common_speculative_type, params.speculative.ngram_simple
            params.speculative.types = [kinds.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
            copies.size_n, copies.size_m = DRAFT_AFTER, DRAFT_TOKENS
        params.warmup = params.ui = False
        params.verbosity = -1
        try:
            self._servers.append(xllamacpp.Server(params))
        except Exception as error:
            raise BadInput(
                f"llama.cpp cannot load {self._file} ({describe(error)}); name a whole GGUF file"
            ) from error
        return self._servers[-1]


_loaded: dict[str, LocalServer] = {}
_loading = threading.Lock()


def _context_tokens(default: int) -> int:
    given = os.environ.get("HARNESS_SEARCH_LOCAL_CONTEXT", "").strip() or str(default)
    if not given.isdecimal():
        raise BadInput("set HARNESS_SEARCH_LOCAL_CONTEXT to a number of tokens, such as 16384")
    return int(given)


def local_server(source: str) -> LocalServer:
    """Loaded once in a process."""
    with _loading:
        if source not in _loaded:
            _loaded[source] = LocalServer(find_gguf(source))
        return _loaded[source]
