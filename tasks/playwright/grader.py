"""Tests must pass on the page, and each broken copy must make a test of its own fail."""

import hmac
import json
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

import harness_search as hs

from .pages import Site

PORT = 8123
WANTED = 5
LIMIT_S = 600
_SCRIPTS = ("runner.py", "pytest_worker.py")

# The agent's files are copied inside the sandbox, where a link or a FIFO among them is harmless.
_COMMAND = """
tar -C /submitted --exclude=./.grading --exclude=./index.html -c . 2>/dev/null | tar -x 2>/dev/null
python -I -B /runner.py
"""


class Report(BaseModel):
    tests: int = 0
    passed: int = 0
    caught: set[str] = set()
    failures: dict[str, str] = {}


def grade(case: hs.Case, outcome: hs.Outcome) -> hs.Score:
    site: Site = outcome.state
    written = any(outcome.workspace.rglob("*test*.py"))
    report = _try_tests(site, outcome.workspace) if written else Report()
    missed = [feature for feature in site.faults if feature not in report.caught]
    passing = min(1, max(0, report.passed) / max(WANTED, report.tests))
    catching = (len(site.faults) - len(missed)) / len(site.faults)
    checks = {
        "five pytest tests": min(1, max(0, report.tests) / WANTED),
        "tests pass": passing,
        "tests catch faults": catching,
    }
    feedback = [
        f"pytest found {report.tests} tests in the Python files with 'test' in their names, "
        f"and {report.passed} passed.",
        *(f"{test[:100]}: {cause[:200]}" for test, cause in list(report.failures.items())[:5]),
        *([f"No test of its own failed on breaking: {', '.join(missed)}."] if missed else []),
    ]
    return hs.Score(min(passing, catching), checks, "\n".join(feedback))


def _try_tests(site: Site, submitted: Path) -> Report:
    key = secrets.token_hex()
    plan = {
        "port": PORT,
        "key": key,
        # They differ from the agent's file and each other, so comparing sources catches nothing.
        "working": [site.copy("money = money;" * times) for times in (1, 2, 3)],
        "broken": {feature: site.copy(fault) for feature, fault in site.faults.items()},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / ".grading").mkdir()
        (folder / ".grading/plan.json").write_text(json.dumps(plan))
        shown = {f"/{file}": Path(__file__).with_name(file) for file in _SCRIPTS}
        shown["/submitted"] = submitted
        ran = hs.Workspace.run(folder, _COMMAND, timeout_s=LIMIT_S, read_only=shown)
        if "Chromium started" not in ran.output:
            raise RuntimeError(f"Chromium did not start in the sandbox: {ran.output[-200:]}")
        with suppress(hs.ToolError, ValidationError):
            signed = hs.Workspace.file(folder, ".grading/report").read_bytes()
            signature, report = signed[:32], signed[32:]
            if signature == hmac.digest(key.encode(), report, "sha256"):
                return Report.model_validate_json(report)
    return Report(failures={"pytest did not finish": ran.stopped or "a test hung, or ended pytest"})
