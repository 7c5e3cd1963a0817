"""A project that runs a harness on a copy of the parts of this package that it needs."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from string import Template
from typing import Any

from harness_search.agents.loading import Place, load_harness
from harness_search.common.data import digest, plain
from harness_search.common.environment import own_environment
from harness_search.common.errors import BadInput, describe
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.deploy.export.case_leaks import refuse_cases
from harness_search.deploy.export.requirements import pinned
from harness_search.deploy.export.runtime import embedding_model_of, runtime_for
from harness_search.deploy.export.task_files import TaskFiles
from harness_search.models.model import MODELS_FILE, Model, resolve_model
from harness_search.runs.threshold import Fitted, threshold_for
from harness_search.task.inputs.logged_tools import logged_tools
from harness_search.task.inputs.tasks import bundled_tasks, load_task
from harness_search.task.task import Task
from harness_search.tools.workspace.toolset import Workspace

_FOR_A_SHELL = {"openpyxl", "pytest"}
"""An agent's commands can use these, although no code of the task imports them."""
_KEY = re.compile(
    r"\bsk-[\w-]{20,}|\bAKIA[A-Z0-9]{16}|\bgh[po]_\w{30,}|-----BEGIN [A-Z ]*PRIVATE", re.ASCII
)
_KEY_NAME = re.compile(r'(key|token|secret|password|authorization|sig)("\s*:|=)', re.I)
_LOAD = """
import json, sys
from harness_search.common.data import digest
from harness_search.common.errors import describe
from harness_search.task.inputs.tasks import load_task

file, keywords, expected, listing = json.load(sys.stdin)
try:
    task = load_task(file, **keywords)
    if digest(task.instructions, task.specs) != expected:
        sys.exit("\\nit has other instructions or tools")
except Exception as error:
    sys.exit("\\n" + describe(error))
with open(listing, "w") as names:
    json.dump([name for name in sys.modules if name.startswith("harness_search.")], names)
"""


@dataclass(frozen=True)
class Exported:
    files: list[str]
    """Those of the task."""
    warnings: list[str]


def export(
    source: str,
    out: Path,
    *,
    harness: Place = None,
    model: str | Model | None = None,
    fallback: str | Model | None = None,
    threshold: float | None = None,
    base_url: str | None = None,
    price: Sequence[float] | None = None,
    instructions: str | None = None,
    agent: str | None = None,
    options: Mapping[str, Any] = {},
    include: Iterable[str] = (),
) -> Exported:
    """`out` is written only once the exported task has loaded, and holds no key or case."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} is not empty; give a new folder as --out")
    if not model and (fallback or base_url or price):
        raise BadInput("--fallback, --base-url and --price need --model")
    keywords = {"instructions": instructions, "agent": agent, **options}
    task = load_task(source, **keywords)
    if task.has_program:
        raise BadInput(
            "a program cannot be exported; deploy it as you do today, with its base URL at "
            "`harness-search proxy`"
        )
    if logged_tools(task.tools):
        raise BadInput(
            "logs have no tools to export; keep your agent, and point its base URL at "
            "`harness-search proxy --harness FOLDER`"
        )
    loaded, file = load_harness(harness, task), _python_file(source)
    small = (
        resolve_model(model, folder=task.folder, base_url=base_url, price=price) if model else None
    )
    large = resolve_model(fallback, folder=task.folder) if fallback else None
    threshold = threshold_for(harness, loaded, small, large, threshold)
    models = {flag: one for flag, one in (("model", small), ("fallback", large)) if one}
    name = re.sub(r"[^A-Za-z0-9]+", "_", task.name).strip("_") or "task"
    needed = TaskFiles.of(task, file, include)
    refuse_cases(task, needed)
    if file is None:
        code = f"import harness_search as hs\n\ntask = hs.Task({task.instructions!r}, [])\n"
        needed.contents["task.py"] = code.encode()
    entry = f"tasks/{name}/{file.name if file else 'task.py'}"
    flags = [f"--{flag}=exported-{flag}" for flag in models]
    flags += [f"--option={key}={json.dumps(value)}" for key, value in options.items()]
    flags += [f"--instructions={instructions}"] if file and instructions is not None else []
    flags += [f"--agent={agent}"] if agent else []
    files = {f"tasks/{name}/{path}": content for path, content in needed.contents.items()}
    entries = {f"exported-{flag}": one for flag, one in models.items()}
    if loaded.bank and (embedding := embedding_model_of(loaded, task)):
        entries[_toml(loaded.bank.embedding_model)] = embedding  # under the name that the bank uses
    texts = {
        f"tasks/{name}/{MODELS_FILE}": "".join(_model_entry(*one) for one in entries.items()),
        "main.py": _filled("main.py", task=repr(entry), flags=repr(flags)),
        "README.md": _filled(
            "README.md", name=name, hash=loaded.hash, model="" if model else " --model MODEL"
        ),
    }
    with tempfile.TemporaryDirectory(prefix="harness-search-") as folder:
        project = Path(folder)
        for path, content in (files | {p: text.encode() for p, text in texts.items()}).items():
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_bytes(content)
            if (original := needed.folder / path.removeprefix(f"tasks/{name}/")).is_file():
                (project / path).chmod(0o644 | original.stat().st_mode & 0o111)
        loaded.save(project / "harness")
        if small and large:
            Fitted.of(loaded, small, large, threshold).save(project / "harness")
        _refuse_keys(project, entries.values())
        names = {*_load_copy(task, project, entry, keywords), *needed.own_names}
        runtime = runtime_for(task, loaded, models.values(), names)
        runtime.copy_to(project)
        libraries = needed.libraries | runtime.libraries
        libraries |= _FOR_A_SHELL if _has_shell(task) else set()
        (project / "pyproject.toml").write_text(_pyproject(name, libraries), encoding="utf-8")
        _publish(project, out)
    return Exported(sorted(needed.contents), list(_warnings(task, needed)))


def _python_file(source: str) -> Path | None:
    file = Path(source, "task.py") if Path(source).is_dir() else Path(source)
    file = file if file.is_file() else bundled_tasks().get(source, file)
    return file.resolve() if file.suffix == ".py" else None


def _filled(name: str, /, **values: str) -> str:
    template = Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8")
    return Template(template).substitute(values)


def _model_entry(heading: str, model: Model) -> str:
    if _KEY_NAME.search(f"{model.base_url} {json.dumps(plain(model.settings))}"):
        raise BadInput(f"the address or settings of {model.name} hold a key; use api_key_env")
    given = (f"{key} = {_toml(v)}\n" for key, v in plain(asdict(model)).items() if v is not None)
    return f"[{heading}]\n{''.join(given)}\n"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_toml(k)} = {_toml(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if value is None:
        raise BadInput("models.toml cannot hold a setting of None; leave it out")
    return json.dumps(value, ensure_ascii=False)


def _pyproject(name: str, libraries: set[str]) -> str:
    direct, indirect = ("".join(f'    "{pin}",\n' for pin in pins) for pins in pinned(libraries))
    python = "{}.{}".format(*sys.version_info)
    return _filled("pyproject.toml", name=name, python=python, direct=direct, indirect=indirect)


def _refuse_keys(project: Path, models: Iterable[Model]) -> None:
    keys = [own_environment().get(model.api_key_env or "", "").strip() for model in models]
    keys += secrets_in_environment()
    for file in filter(Path.is_file, project.rglob("*")):
        text = os.fsdecode(file.read_bytes())  # as the environment is decoded
        if _KEY.search(text) or redact(text, keys) != text:
            where = file.relative_to(project)
            raise BadInput(f"{where} would hold a key; read the key from the environment")


def _load_copy(task: Task, project: Path, entry: str, keywords: Mapping[str, Any]) -> list[str]:
    """Check that it equals the original, and return the modules of this package that it loaded.

    In a new process: this one has the original's modules, and its folder on `sys.path`.
    """
    listing, expected = project / "modules.json", digest(task.instructions, task.specs)
    loaded = subprocess.run(
        [sys.executable, "-B", "-c", _LOAD],
        input=json.dumps([entry, keywords, expected, str(listing)]).encode(),
        cwd=project,
        capture_output=True,
        check=False,
    )
    if loaded.returncode:
        cause = loaded.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise BadInput(
            f"the exported task does not load as the original does ({cause}); keep the files that "
            "it needs in its folder, find them from __file__, and name them with --include"
        )
    modules: list[str] = json.loads(listing.read_bytes())
    listing.unlink()
    return modules


def _publish(project: Path, out: Path) -> None:
    skipped = shutil.ignore_patterns("__pycache__")
    project.chmod(0o755)  # copytree would pass on the temporary folder's own mode
    try:
        shutil.copytree(project, out, ignore=skipped, dirs_exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write {out} ({describe(error)}); give another --out") from error


def _has_shell(task: Task) -> bool:
    return any(isinstance(toolset, Workspace) for toolset in task.toolsets)


def _warnings(task: Task, files: TaskFiles) -> Iterator[str]:
    if _has_shell(task):
        yield "the agent's shell has only the libraries in pyproject.toml; add any others it uses"
    for name in sorted(files.left_out):
        yield f"{name} is left out, as it may hold cases or keys; copy it in if a tool needs it"
