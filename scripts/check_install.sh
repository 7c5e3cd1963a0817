#!/usr/bin/env bash
# Installs a wheel (built from the sdist) and this repository's git URL into a clean environment.
# With each, it measures a bundled task on a real local model, from another folder.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

uv build --quiet --out-dir dist "$checkout"
uv venv --quiet env
for source in dist/*.whl "git+file://$checkout"; do
  uv pip install --quiet --python env/bin/python --reinstall-package harness-search "$source"
  env/bin/harness-search eval support --limit 2 --json \
    --model local/HuggingFaceTB/SmolLM2-135M-Instruct >result.json
  env/bin/python - <<'PYTHON'
import importlib.util, json, pathlib
assert json.loads(pathlib.Path("result.json").read_text())["cases"] == 2
assert not importlib.util.find_spec("tasks") and not importlib.util.find_spec("harnesses")
PYTHON
  echo "installed and ran: $source"
done
