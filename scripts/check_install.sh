#!/usr/bin/env bash
# Installs a wheel (built from the sdist) and this repository's git URL into a clean environment.
# With each, it measures a bundled task on a real local model, from another folder.
# Then it installs and runs an exported project.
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

# Without the extras, the tasks are listed, and what needs an extra says how to install it.
env/bin/harness-search tasks | grep website >/dev/null
needs() {
  local extra=$1 said
  shift
  said=$(env/bin/harness-search "$@" 2>&1) || true
  [[ $said == *"harness-search[$extra]"* ]] || { echo "no word of [$extra]: $said" >&2; exit 1; }
}
needs browser check website
needs openhands run support Hi. --agent openhands --model local/HuggingFaceTB/SmolLM2-135M-Instruct

PYTHONPATH=$checkout/tests env/bin/python "$checkout/scripts/check_export.py"
