"""What a sandbox sees of the machine: system programs and this Python, at fixed paths."""

import os
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness_search.common.paths import BUNDLED
from harness_search.tools.workspace import chromium

ROOT = "/workspace"

_SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib64"),
    *("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share"),
    *("/usr/local/bin", "/usr/local/lib"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts", "/opt/google/chrome"),
)
_VERSION = f"python{sysconfig.get_python_version()}"

ENVIRONMENT = {
    "PATH": "/opt/venv/bin:/usr/local/bin:/usr/bin:/bin",
    "LD_LIBRARY_PATH": "/opt/python/shared",
    "HOME": "/tmp",
    "USER": "agent",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "TZ": "UTC",
    "OMP_NUM_THREADS": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
    # Replies are cached by request, so a command should print the same each time.
    "PYTHONHASHSEED": "0",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "TIME_STYLE": "+-",
}

_hidden: set[Path] = set()


def hide(folder: str | os.PathLike[str]) -> None:
    """Keep a folder from every later sandbox, even if it lies among the system's files."""
    _hidden.add(Path(folder).resolve())


def hidden() -> list[Path]:
    return sorted(_hidden)


def mounts() -> Iterator[str]:
    """Arguments for bubblewrap."""
    shown = _shown()
    private = _private(tuple(f"{source}/" for source in shown.values()))
    for target, source in shown.items():
        yield from ("--ro-bind", str(source), target)
        inside = {folder for folder in private if source in folder.parents}
        for folder in sorted(inside):
            if inside.isdisjoint(folder.parents):
                mask = str(target / folder.relative_to(source))
                yield from ("--tmpfs", mask, "--remount-ro", mask)
    for name in ("python", "python3"):
        yield from ("--symlink", f"/opt/python/bin/{_VERSION}", f"/opt/venv/bin/{name}")


def made_files() -> dict[str, str]:
    """Small files that stand in for the machine's own."""
    site = f"/opt/venv/lib/{_VERSION}/site-packages"
    return {
        "/etc/passwd": "agent:x:1000:1000::/tmp:/bin/bash\n",
        "/etc/group": "agent:x:1000:\n",
        "/etc/hosts": "127.0.0.1 localhost sandbox\n",
        "/opt/venv/pyvenv.cfg": "home = /opt/python/bin\ninclude-system-site-packages = false\n",
        "/etc/chromium.d/README": "",  # Debian's launcher fails on an empty folder
        f"{site}/packages.pth": "\n".join(_packages()),
        f"{site}/_chromium.py": Path(chromium.__file__).read_text(),
        f"{site}/chromium.pth": "import _chromium; _chromium.use_for_playwright()",
        "/opt/venv/bin/pytest": "#!/opt/venv/bin/python\n"
        "import pytest\nraise SystemExit(pytest.main())\n",
    }


def _shown() -> dict[str, Path]:
    """Read-only folders and files, by their path inside."""
    base = Path(sys.base_prefix)
    shown = {path: Path(path) for path in _SYSTEM} | _packages()
    shown[f"/opt/python/bin/{_VERSION}"] = base / "bin" / _VERSION
    shown |= {f"/opt/python/{name}": base / name for name in ("lib", sys.platlibdir)}
    # The interpreter may look for this library by its path on the host.
    for library in (base / sys.platlibdir).glob(f"lib{_VERSION}.so.*"):
        shown[f"/opt/python/shared/{library.name}"] = library
    return {target: source.resolve() for target, source in shown.items() if source.exists()}


def _packages() -> dict[str, Path]:
    folders = [Path(p) for p in sys.path if Path(p).name in ("site-packages", "dist-packages")]
    return {f"/opt/packages/{number}": folder for number, folder in enumerate(folders)}


def _private(shown: tuple[str, ...]) -> set[Path]:
    """`shown` are the beginnings of visible paths. Each run hides a folder, mostly outside them."""
    folders = {
        *(folder for folder in _hidden.copy() if str(folder).startswith(shown)),
        Path(__file__).parents[2],
        BUNDLED,
        Path.cwd(),
        Path(tempfile.gettempdir()),  # other rollouts
        Path(sys.base_prefix, "lib", _VERSION, "site-packages"),  # may hold a second install
        *(folder / "harness_search" for folder in _packages().values()),
    }
    return {folder.resolve() for folder in folders if folder.is_dir()}
