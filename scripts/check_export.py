"""Exports the starter task for one's own server, installs it with uv, and runs and serves it.

Run it with `tests/` on PYTHONPATH, for the scripted server.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from scripted import Server, finish

MAX_MB = 200


def command(folder, *words):
    return subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def served_answer(project):
    words = [".venv/bin/python", "main.py", "serve", "--port", "0"]
    with subprocess.Popen(words, cwd=project, stderr=subprocess.PIPE, text=True) as serving:
        try:
            url = re.search(r"http://\S+/v1", serving.stderr.readline())[0]
            body = {"messages": [{"role": "user", "content": "Where is A1?"}]}
            reply = httpx.post(f"{url}/chat/completions", json=body, trust_env=False, timeout=60)
        finally:
            serving.terminate()
    return reply.json()["choices"][0]["message"]["content"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        server.model("m", lambda _: finish("shipped"))
        cli, project = [sys.executable, "-m", "harness_search.cli"], Path(folder, "out")
        command(folder, *cli, "init", "mine")
        command(
            folder, *cli, "export", "mine", "--model=m", f"--base-url={server.url}", "--out=out"
        )
        command(project, "uv", "sync", "--quiet")
        assert command(project, "uv", "run", "--quiet", "main.py", "Where is A1?") == "shipped\n"
        assert served_answer(project) == "shipped"
        installed_mb = int(command(project, "du", "-sm", ".").split()[0])
    print(json.dumps({"installed_mb": installed_mb}))
    assert installed_mb <= MAX_MB
