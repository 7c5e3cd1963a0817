"""An exported project holds the files that its tools open, and none of the task's cases."""

import json
from pathlib import Path

import pytest

from harness_search.cli import main

TASK = """
import sqlite3
from pathlib import Path
import harness_search as hs

HERE = Path(__file__).parent

def look_up(name: str) -> str:
    "Look something up."
    return str(%s)

def cases(seed):
    return [{"input": f"Where is order A{n}?", "expected": "lost"} for n in range(400)]

task = hs.Task("Help.", cases, [look_up])
"""
EXPORT = ["export", "mine", "--out", "out", "--json"]


def write_task(expression, files):
    Path("mine").mkdir()
    for name, text in ({"task.py": TASK % expression} | files).items():
        Path("mine", name).write_text(text)


def test_a_file_that_holds_a_case_is_exported_only_by_name(in_tmp, capfd):
    write_task("(HERE / 'log.txt').read_text()", {"log.txt": "Ann: Where is order A399?"})
    assert main(EXPORT) == 1 and not Path("out").exists()
    assert "add --include log.txt" in json.loads(capfd.readouterr().out)["error"]
    assert main([*EXPORT, "--include", "log.txt"]) == 0


def test_files_that_a_tool_finds_by_a_pattern_are_exported(in_tmp, capfd):
    opened = "HERE / f'{name}.json', HERE.glob('*.md'), HERE.joinpath(name + '.txt'), f'{name}.csv'"
    write_task(f"[{opened}]", dict.fromkeys(["a.json", "b.md", "c.txt", "d.csv"], ""))
    assert main(EXPORT) == 0
    assert json.loads(capfd.readouterr().out)["files"] == ["a.json", "b.md", "c.txt", "task.py"]


@pytest.mark.parametrize("opened", ["open('mine/a.db')", "sqlite3.connect('a.db')"])
def test_a_tool_that_depends_on_the_working_folder_is_refused(in_tmp, capfd, opened):
    write_task(opened, {"a.db": ""})
    assert main(EXPORT) == 1
    assert "find it from __file__" in json.loads(capfd.readouterr().out)["error"]
