"""A scripted OpenAI-compatible server on loopback, which keeps its own bill."""

import itertools
import json
import re
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import harness_search as hs

PRICE = (1.0, 2.0)
_ids = itertools.count()


@dataclass
class Raw:
    """A response to send as it is. With no status, the connection is dropped."""

    status: int | None
    body: object = ""
    headers: dict = field(default_factory=dict)


def error(status, message="scripted error", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Raw(status, {"error": {"message": message}}, headers)


def say(text, **more):
    return {"content": text, **more}


def call(tool, /, **arguments):
    return raw_call(tool, json.dumps(arguments))


def raw_call(tool, arguments):
    return {
        "tool_calls": [{"type": "function", "function": {"name": tool, "arguments": arguments}}]
    }


def together(*calls):
    return {"tool_calls": [one for message in calls for one in message["tool_calls"]]}


def finish(message="done"):
    return call("finish", message=message)


def in_turn(*replies):
    """Give the replies one after another, and then repeat the last."""
    queue = list(replies)
    return lambda request: queue.pop(0) if len(queue) > 1 else queue[0]


def tool_names(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def text_of(request):
    return "\n".join(message.get("content") or "" for message in request["messages"])


def last(request):
    return request["messages"][-1]["content"]


def by_words(text):
    """A stand-in for an embedding: texts are close where they share words."""
    vector = [0.0] * 63 + [0.01]
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % 63] += 1
    return vector


class Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.scripts, self.requests, self.billed_usd = {}, [], 0.0
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def model(self, name, script, **settings):
        """`script(request)` gives Raw, or a message with optional `finish_reason` and `usage`."""
        self.scripts[name] = script
        return hs.Model(name, **{"base_url": self.url, "price": PRICE} | settings)

    def embedding_model(self, name, script=by_words, **settings):
        """`script(text)` gives a vector, or Raw for the whole request."""
        return self.model(name, script, **settings)

    def sent_to(self, name):
        return [request for request in self.requests if request["model"] == name]

    def respond(self, request):
        self.requests.append(request)
        if request["model"] not in self.scripts:
            return error(404, "no such model")
        if "input" in request:
            return self._embeddings(request)
        reply = self.scripts[request["model"]](request)
        if isinstance(reply, Raw):
            return reply
        message = {"role": "assistant", "content": None, **reply}
        if "tool_calls" in message:
            message["tool_calls"] = [{"id": f"c{next(_ids)}", **c} for c in message["tool_calls"]]
        reason = message.pop("finish_reason", "tool_calls" if "tool_calls" in reply else "stop")
        texts = [m.get("content") for m in request["messages"]] + [request.get("tools")]
        counted = {"prompt_tokens": len(json.dumps(texts)) // 4, "completion_tokens": 20}
        usage = message.pop("usage", counted)
        tokens = (usage or counted)["prompt_tokens"], (usage or counted)["completion_tokens"]
        with self.lock:
            self.billed_usd += (tokens[0] * PRICE[0] + tokens[1] * PRICE[1]) / 1e6
        body = {"id": "r", "object": "chat.completion", "created": 0, "model": request["model"]}
        body["choices"] = [{"index": 0, "message": message, "finish_reason": reason}]
        return Raw(200, body | ({"usage": usage | {"total_tokens": sum(tokens)}} if usage else {}))

    def _embeddings(self, request):
        vectors = [self.scripts[request["model"]](text) for text in request["input"]]
        if raw := next((vector for vector in vectors if isinstance(vector, Raw)), None):
            return raw
        tokens = sum(len(text) // 4 + 1 for text in request["input"])
        with self.lock:
            self.billed_usd += tokens * PRICE[0] / 1e6
        data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return Raw(200, {"object": "list", "model": request["model"], "data": data, "usage": usage})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.reply(error(404, "no such route"))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(self.server.respond(request | {"_key": self.headers.get("Authorization")}))

    def reply(self, response):
        if response.status is None:
            self.close_connection = True
            return
        body = response.body
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(response.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (headers | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
