"""One rollout's loopback address, which is served for as long as its program runs."""

import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from harness_search.agents.client_apis import token_count
from harness_search.agents.client_apis.apis import APIS
from harness_search.agents.client_apis.protocol import ClientApi, ClientReply, ClientRequest
from harness_search.agents.client_apis.reading import parse_body
from harness_search.agents.program.launch import Exit, launch
from harness_search.common.errors import BadInput, describe
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.models.pacing import Halted
from harness_search.task.session import Session

POLL_S = 0.01

type Respond = Callable[[ClientRequest], ClientReply]
"""Any exception but the two below ends the program, and is raised by `serve_program`."""


class NoReply(Exception):
    """The model has no reply to this request. The program is told so, and may go on."""


class StopProgram(Exception):
    """The program is to end here."""


def serve_program(session: Session, respond: Respond) -> Exit:
    """Run the task's program on a case, and answer its requests."""
    task, case = session.task, session.case
    if task.user or case.messages:
        raise BadInput(
            "a program is given one request, and holds its conversations itself; take user= and "
            "the cases' histories out of the task, or use the built-in agent"
        )
    with (
        _Server(respond) as server,
        launch(task, case.input, server.origin, server.key, session.workspace) as poll,
    ):
        while not (ended := server.stopped() or poll() or server.timed_out(task.timeout_s)):
            if session.halt.is_set():
                raise Halted("the run was stopped")
            server.handle_request()
    ended = server.settle() or ended
    hidden = [server.key, *secrets_in_environment()]
    answer, failure = redact(ended.answer, hidden), redact(ended.failure, hidden)
    return replace(
        ended, answer=answer, failure=failure, refused=server.refused, seconds=server.idle_s
    )


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512
    timeout = POLL_S

    def __init__(self, respond: Respond) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.key = f"sk-rollout-{secrets.token_hex(16)}"
        self.refused, self.idle_s = "", 0.0
        self._respond = respond
        self._errors: list[Exception] = []
        self._in_flight, self._idle_since, self._is_over = 0, time.monotonic(), False
        self._changed = threading.Condition()

    def respond(self, request: ClientRequest) -> ClientReply | None:
        """None once the rollout is ending, whatever the program's client retries."""
        with self._counted():
            if self._errors or self._is_over:
                return None
            try:
                return self._respond(request)
            except NoReply:
                raise
            except Exception as error:
                self._errors.append(error)
                return None

    def stopped(self) -> Exit | None:
        return Exit(was_stopped=True) if self._errors else None

    def timed_out(self, timeout_s: float) -> Exit | None:
        """Waiting for the model does not count, so a slow server is not the program's fault."""
        with self._changed:
            if self._in_flight or time.monotonic() - self._idle_since < timeout_s:
                return None
        failure = f"neither ended nor called the model within the task's timeout_s of {timeout_s:g}"
        return Exit(failure=failure, timed_out=True)

    def settle(self) -> Exit | None:
        """Wait for the calls that are being paid for, and raise what one of them met."""
        with self._changed:
            self._is_over = True
            self._add_idle_time()
            self._changed.wait_for(lambda: not self._in_flight)
        for error in self._errors:
            if not isinstance(error, StopProgram):
                raise error
        return self.stopped()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A program may hang up, or be killed, at any time."""

    def _add_idle_time(self) -> None:
        if not self._in_flight:
            self.idle_s += time.monotonic() - self._idle_since

    @contextmanager
    def _counted(self) -> Iterator[None]:
        with self._changed:
            self._add_idle_time()
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._idle_since = time.monotonic()
                self._changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._send_unknown_path()

    def do_POST(self) -> None:
        # Anthropic's client adds /v1 itself, also to a base URL that ends with it.
        path = self.path.partition("?")[0].replace("/v1/v1/", "/v1/")
        api = next((api for api in APIS if api.path == path), None)
        body = self._read_body()
        if path == token_count.PATH:
            self._count_tokens(body)
        elif api is None:
            self._send_unknown_path()
        elif not self._has_key():
            self._send_error(api, 401, "use the key that this rollout gave the program")
        else:
            self._answer(api, body)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self, api: ClientApi, body: bytes) -> None:
        try:
            request = api.read(parse_body(body))
        except (BadInput, ValueError, RecursionError) as error:
            self.server.refused = describe(error)
            return self._send_error(api, 400, describe(error))
        self.server.refused = ""  # clients try a feature, and then do without it
        try:
            reply = self.server.respond(request)
        except NoReply as error:
            return self._send_error(api, 400, str(error))
        if reply is None:
            return self._send_error(api, 400, "the rollout has been stopped")
        if request.stream:
            return self._send(200, "".join(api.write_events(request, reply)), "text/event-stream")
        return self._send(200, json.dumps(api.write(request, reply)))

    def _count_tokens(self, body: bytes) -> None:
        try:
            self._send(200, json.dumps(token_count.count_tokens(body)))
        except BadInput as error:
            self._send_error(token_count.API, 400, describe(error))

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def _has_key(self) -> bool:
        bearer = self.headers.get("Authorization", "").rpartition(" ")[2]
        given = (bearer, self.headers.get("x-api-key", ""))
        return any(secrets.compare_digest(one.encode(), self.server.key.encode()) for one in given)

    def _send_unknown_path(self) -> None:
        served = ", ".join(api.path for api in APIS)
        self._send_error(APIS[0], 404, f"a rollout serves only POST {served}, not {self.path}")

    def _send_error(self, api: ClientApi, status: int, message: str) -> None:
        self._send(status, json.dumps(api.error(status, message)))

    def _send(self, status: int, text: str, content_type: str = "application/json") -> None:
        data = text.encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)
