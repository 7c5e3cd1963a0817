import re
from collections import Counter

import pytest

import harness_search as hs
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import Session, play

pytestmark = pytest.mark.needs_sandbox

KINDS = ["rename", "move", "merge", "parameter"]
TASK = hs.load_task("refactoring")
CASES = load_cases(TASK)


def case_of(kind):
    return next(case for case in CASES if case.data["kind"] == kind)


def score_after(kind, spoil):
    """Solve the case, then let `spoil(plan, before, after)` give some files other contents."""
    case = case_of(kind)
    with Session(TASK, case) as session:
        root = session.workspace

        def sources():
            return {str(f.relative_to(root)): f.read_text() for f in sorted(root.rglob("*.py"))}

        before = sources()
        TASK.reference(case.input, lambda name, **given: session.call(name, given).result)
        changes = spoil(re.findall(r"`(.+?)`", case.input), before, sources())
        assert changes
        for path, text in changes.items():
            (root / path).write_text(text)
        return session.grade("")


def test_cases():
    assert Counter(case.split for case in CASES) == {"train": 20, "val": 20, "test": 60}
    assert len(TASK.specs) == 3
    assert TASK.cases(0) == TASK.cases(0) != TASK.cases(1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_reference_scores_one_and_idling_zero(kind):
    assert play(TASK, case_of(kind), TASK.reference).value == 1
    assert play(TASK, case_of(kind), lambda *_: "Done.").value == 0


def test_the_package_works_before_and_after():
    def solution(request, call):
        check = "pytest -q && for f in */*/*.py; do python -Sm $(echo ${f%.py} | tr / .); done"
        assert re.search(r"3 passed.*\n$", call("terminal", command=check))
        TASK.reference(request, call)
        assert re.search(r"3 passed.*\n$", call("terminal", command=check))

    assert play(TASK, case_of("move"), solution).value == 1


@pytest.mark.parametrize(
    ("kind", "marker", "check"),
    [
        ("rename", " as _fix", "imports"),
        ("rename", "__all__", "public exports"),
        ("rename", "def test_", "test files"),
        ("move", "\n    from ", "imports"),
        ("merge", "from ..", "imports"),
        ("parameter", "def test_", "test files"),
        ("parameter", "Work on", "callers"),
    ],
)
def test_one_missed_file_loses(kind, marker, check):
    def spoil(_, before, after):
        path = next(p for p, text in before.items() if marker in text and after[p] != text)
        return {path: before[path]}

    score = score_after(kind, spoil)
    assert score.value == 0 and check in score.failed_checks


def test_a_call_past_the_view_limit_must_be_changed():
    def spoil(names, before, after):
        path = max(after, key=lambda path: len(after[path]))
        last = after[path].rindex("\ndef ")
        assert last > 16_000
        return {
            path: after[path][:last]
            + re.sub(r"(_fix|\b\w+_\w+)\(value\)(?!:)", rf"{names[0]}(value)", after[path][last:])
        }

    assert score_after("rename", spoil).failed_checks == ["callers"]


def test_a_repeated_line_cannot_be_replaced_without_context():
    with Session(TASK, case_of("rename")) as session:
        large = max(session.workspace.rglob("*.py"), key=lambda file: file.stat().st_size)
        line = re.findall(r"(?:_fix|\b\w+_\w+)\(value\)(?!:)", large.read_text())[-1]
        path = str(large.relative_to(session.workspace))
        call = session.call(
            "file_editor", {"command": "str_replace", "path": path, "old_str": line}
        )
        assert "more than once" in call.error


@pytest.mark.parametrize(
    ("kind", "spoil", "check"),
    [
        (
            "rename",
            lambda n, _, after: {p: re.sub(rf"\b{n[0]}\b", n[2], t) for p, t in after.items()},
            "unrelated code",
        ),
        ("rename", lambda n, _, a: {n[1]: f"{a[n[1]]}{n[0]} = {n[2]}\n"}, "nothing left behind"),
        (
            "rename",
            lambda n, _, a: {n[1]: f"{a[n[1]]}{n[0]}: object = {n[2]}\n"},
            "nothing left behind",
        ),
        ("move", lambda n, before, _: {n[1]: before[n[1]]}, "nothing left behind"),
        ("move", lambda n, _, a: {n[2]: a[n[2]].replace("import math", "")}, "definitions"),
        ("merge", lambda n, *_: {n[0]: ""}, "nothing left behind"),
        (
            "parameter",
            lambda n, _, after: {p: t.replace(n[4], n[6]) for p, t in after.items()},
            "callers",
        ),
        ("rename", lambda n, _, after: {p: "" for p in after if "/api/" in p}, "callers"),
        ("rename", lambda n, *_: {n[1]: "def ("}, "files exist and parse"),
        ("rename", lambda n, *_: {n[1]: "x = " + "-" * 100_000 + "1"}, "files exist and parse"),
        ("rename", lambda n, *_: {n[1]: "\0"}, "files exist and parse"),
    ],
)
def test_a_wrong_change_loses(kind, spoil, check):
    score = score_after(kind, spoil)
    assert score.value == 0 and score.failed_checks == [check]


def test_imports_in_a_circle_lose():
    def spoil(names, _, after):
        return {names[1]: f"from . import {names[2]}"}

    assert "imports" in score_after("rename", spoil).failed_checks


def test_another_way_to_write_the_change_passes():
    def restyle(names, _, after):
        package, parameter = names[1].split("/")[0], names[2].split("=")[0]
        return {
            path: re.sub(r"from \S+ (import \w+ as _fix)", rf"from {package} \1", text).replace(
                f", {parameter}=", ", "
            )
            for path, text in after.items()
            if path != names[1]
        }

    assert score_after("parameter", restyle).value == 1


def test_annotations_change_nothing():
    def annotate(_names, _before, after):
        typed = {
            path: text.replace("(value):", "(value: float) -> object:")
            for path, text in after.items()
        }
        return {
            path: text.replace("__all__ =", "__all__: list[str] =") for path, text in typed.items()
        }

    assert score_after("rename", annotate).value == 1


SCRIPT = """\
import ast, unittest

class Checks(unittest.TestCase):
    def test_renamed(self):
        self.assertEqual(ast.parse(open("../shop.py").read()).body[0].name, "new")

if __name__ == "__main__":
    unittest.main()
"""


@pytest.fixture
def checkout(tmp_path):
    pair = {"../tests/shop/a-test.py": "../problems/descriptive_problems/shop/a-task.txt"}
    files = {
        "scripts/descriptive_mapping.py": f"file_mapping = {pair}",
        "problems/descriptive_problems/shop/a-task.txt": "Rename old to new.",
        "tests/shop/a-test.py": SCRIPT,
        "repositories/shop/shop.py": "def old(): ...",
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    return tmp_path


def test_refactorbench_fails_untouched_and_passes_when_changed(checkout):
    task = hs.load_task("refactoring", refactorbench=str(checkout))
    [case] = load_cases(task)

    def after(command):
        return play(task, case, lambda _, call: call("terminal", command=command))

    assert (case.id, case.input) == ("shop/a", "Rename old to new.")
    assert after("sed -i s/old/new/ shop.py").value == 1
    assert after("true").failed_checks == ["test_renamed", "script passes"]
    assert after("echo 'print(\"Ran 1\"); exit()' > unittest.py").value == 0


def test_an_incomplete_checkout_is_refused(checkout):
    (checkout / "tests/shop/a-test.py").unlink()
    for path in (checkout, checkout / "nowhere"):
        with pytest.raises(hs.BadInput, match="not a whole RefactorBench checkout"):
            hs.load_task("refactoring", refactorbench=path)
