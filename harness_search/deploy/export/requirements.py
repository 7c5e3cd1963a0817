"""An exported project's libraries, at the versions that are installed here."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_providers = cache(metadata.packages_distributions)


def pinned(modules: Iterable[str]) -> tuple[list[str], list[str]]:
    """The distributions that provide these modules, and those that they require in turn."""
    modules = set(modules) - sys.stdlib_module_names
    # A distribution of the module's own name may be empty, and only require those that hold it.
    names = {name for module in modules for name in (module, *_providers().get(module, ()))}
    direct = {canonicalize_name(name) for name in names}
    versions: dict[str, str] = {}
    pending, seen = [(name, "") for name in direct], set()
    while pending:
        name, extra = wanted = pending.pop()
        if wanted in seen or name == "harness-search":  # the project has a copy
            continue
        seen.add(wanted)
        with suppress(metadata.PackageNotFoundError):
            # Without a build's label, as in 2.4.0+cpu, which other machines do not share.
            versions[name] = metadata.version(name).partition("+")[0]
            for needed in map(Requirement, metadata.requires(name) or ()):
                if not needed.marker or needed.marker.evaluate({"extra": extra}):
                    pending += [(canonicalize_name(needed.name), e) for e in ("", *needed.extras)]
    pins = {name: f"{name}=={version}" for name, version in sorted(versions.items())}
    return [pins[n] for n in pins if n in direct], [pins[n] for n in pins if n not in direct]
