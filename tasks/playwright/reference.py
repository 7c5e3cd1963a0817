"""Writes one test for each feature that the request names."""

import re
from pathlib import Path
from textwrap import indent

import yaml

import harness_search as hs

_PARTS = yaml.safe_load(Path(__file__).with_name("reference.yaml").read_text())


def solve(request: str, call: hs.CallTool) -> str:
    call("file_editor", command="create", path="test_site.py", file_text=suite(request))
    return "The tests are in test_site.py."


def suite(request: str) -> str:
    url = re.findall(r"http://localhost:\d+/", request)[0]
    tests = [
        f"def test_{title.lower().replace(' ', '_')}():\n"
        f"    page, part = load({title!r})\n    asked = {asked!r}\n"
        + indent(_PARTS["tests"][title], "    ")
        for title, asked in re.findall(r"^- ([\w ]+): (.*)", request, re.MULTILINE)
    ]
    return "\n\n".join([_PARTS["preamble"].replace("URL", repr(url)), *tests])
