import subprocess
import sys

PROGRAM = """
import sys
sys.modules["playwright"] = None  # as if it were not installed
import harness_search as hs
from harness_search.cli import main

hs.Workspace(), hs.Browser(port=int)
main(["tasks"])
main(["check", "website"])
"""


def test_without_playwright_only_using_a_browser_fails_and_names_the_extra():
    ran = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    shown = " ".join((ran.stdout + ran.stderr).split())
    assert "attendance" in shown and "Traceback" not in shown
    assert "pip install 'harness-search[browser]'" in shown
