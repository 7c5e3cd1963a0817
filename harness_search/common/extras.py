"""Libraries that come only with an extra, such as `harness-search[browser]`."""

from importlib.util import find_spec

from harness_search.common.errors import BadInput


def require_extra(extra: str, module: str, needed_by: str) -> None:
    """Raise BadInput, with the install command, unless the module is installed."""
    try:
        is_installed = find_spec(module) is not None
    except ModuleNotFoundError:  # the parent of a dotted name
        is_installed = False
    if not is_installed:
        raise BadInput(
            f"{needed_by} needs {module}, which is not installed; "
            f"run: pip install 'harness-search[{extra}]'"
        )
