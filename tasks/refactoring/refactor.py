"""The reference solution's script. It runs in the sandbox, and is given the request's text."""

import re
import sys
from collections.abc import Callable
from pathlib import Path


def rewrite(function: str, home: Path, change: Callable[[Path, str], str]) -> None:
    """Change each file, but for those with a function of their own by that name."""
    for file in Path().rglob("*.py"):
        text = file.read_text()
        if file == home or f"def {function}(" not in text:
            file.write_text(change(file, text))


def rename(function: str, home: str, new_name: str) -> None:
    rewrite(function, Path(home), lambda _, text: re.sub(rf"\b{function}\b", new_name, text))


def move(function: str, home: str, destination: str) -> None:
    old, new = Path(home).stem, Path(destination).stem
    blocks = Path(home).read_text().strip().split("\n\n\n")
    moved = [block for block in blocks if block.startswith(("import ", f"def {function}("))]

    def repoint(_: Path, text: str) -> str:
        pair = rf"from (\S+){old} import {function}, (\w+)"
        text = re.sub(pair, rf"from \1{new} import {function}\nfrom \1{old} import \2", text)
        return re.sub(rf"\b{old}(?=\.{function}\b| import {function}\b|\n)", new, text)

    rewrite(function, Path(home), repoint)
    Path(destination).write_text("\n\n\n".join(moved) + "\n")
    Path(home).write_text("\n\n\n".join(block for block in blocks if block not in moved) + "\n")


def merge(first: str, second: str, destination: str) -> None:
    old = [Path(first), Path(second)]
    Path(destination).write_text("\n\n".join(file.read_text() for file in old))
    for file in old:
        file.unlink()
    for file in Path().rglob("*.py"):
        pattern = rf"\b({old[0].stem}|{old[1].stem})\b"
        file.write_text(re.sub(pattern, Path(destination).stem, file.read_text()))


def add_parameter(function: str, home: str, default: str, *rules: str) -> None:
    arguments = dict(zip(rules[::2], rules[1::2], strict=True)) | {"tests/": default, home: default}

    def pass_argument(file: Path, text: str) -> str:
        names = "|".join([function, *re.findall(rf"import {function} as (\w+)", text)])
        for start, argument in arguments.items():
            if str(file).startswith(start):
                return re.sub(rf"\b({names})\((\w+)\)", rf"\1(\2, {argument})", text)
        return text

    rewrite(function, Path(home), pass_argument)


if __name__ == "__main__":
    operations: dict[str, Callable[..., None]] = {
        "Rename": rename,
        "Move": move,
        "Merge": merge,
        "Give": add_parameter,
    }
    verb = re.findall("|".join(operations), sys.argv[1])[0]
    operations[verb](*re.findall(r"`(.+?)`", sys.argv[1]))
