"""The real RefactorBench, read from a checkout of github.com/microsoft/RefactorBench."""

import ast
import re
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import harness_search as hs

_MAPPING = "scripts/descriptive_mapping.py"
_LIMIT_S = 60
# The scripts reach the repository by "../". -I keeps the agent's files off the import path.
_COMMAND = 'cd "$(mktemp -d -p /workspace)" && python -I -W ignore /grader.py -v'


@dataclass(frozen=True)
class Problem:
    request: str
    script: Path
    repository: Path


class Checkout:
    def __init__(self, path: str | Path) -> None:
        self.root = Path(str(path)).expanduser().resolve()
        try:
            # Read as data: the checkout's code never runs outside the sandbox.
            source = (self.root / _MAPPING).read_text(encoding="utf-8")
            mapping = ast.literal_eval(source.partition("=")[2].strip())
            self.problems = dict(self._problem(*pair) for pair in sorted(mapping.items()))
        except (OSError, SyntaxError, ValueError, TypeError, AttributeError) as error:
            raise hs.BadInput(
                f"refactorbench={path} is not a whole RefactorBench checkout ({error}); "
                "name a clone of github.com/microsoft/RefactorBench"
            ) from error

    def _problem(self, script: str, text: str) -> tuple[str, Problem]:
        project, name = PurePosixPath(script).parent.name, PurePosixPath(text).stem
        request = self._inside(f"scripts/{text}").read_text(encoding="utf-8").strip()
        files = self._inside(f"scripts/{script}"), self._inside(f"repositories/{project}")
        return f"{project}/{name.removesuffix('-task')}", Problem(request, *files)

    def _inside(self, relative: str) -> Path:
        path = (self.root / relative).resolve(strict=True)
        if not path.is_relative_to(self.root):
            raise ValueError(f"{relative} leads out of it")
        return path

    def setup(self, case: hs.Case, workspace: Path) -> None:
        source = self.problems[case.id].repository
        shutil.copytree(source, workspace, symlinks=True, dirs_exist_ok=True)

    def grade(self, case: hs.Case, outcome: hs.Outcome) -> hs.Score:
        script = {"/grader.py": self.problems[case.id].script}
        ran = hs.Workspace.run(outcome.workspace, _COMMAND, timeout_s=_LIMIT_S, read_only=script)
        results = re.findall(
            r"^(test\w*) \(.*\)(?:\n.*)? \.\.\. (ok|FAIL|ERROR)$", ran.output, re.M
        )
        passed = ran.exit_code == 0 and bool(re.search(r"^Ran [1-9]", ran.output, re.M))
        checks = {name: result == "ok" for name, result in results} | {"script passes": passed}
        causes = re.findall(r"^\w*Error: .*", ran.output, re.M)
        return hs.Score(passed, checks, ran.stopped or "\n".join(c[:300] for c in causes[:5]))
