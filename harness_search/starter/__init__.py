"""The small working task that `init` writes."""

from os import PathLike
from pathlib import Path

from harness_search.common.errors import BadInput

NAMES = ("task.py", "cases.csv", "models.toml")


def write_starter(folder: str | PathLike[str]) -> list[Path]:
    """Write all of the files or, if one of them exists, none."""
    targets = [Path(folder, name) for name in NAMES]
    try:
        for target in targets:
            if target.exists() or target.is_symlink():
                raise BadInput(f"{target} exists already; name another folder, or move the file")
        Path(folder).mkdir(parents=True, exist_ok=True)
        for target in targets:
            with target.open("xb") as file:
                file.write((Path(__file__).parent / "files" / target.name).read_bytes())
    except OSError as error:
        raise BadInput(f"cannot write to {folder} ({error.strerror}); name another") from error
    return targets
