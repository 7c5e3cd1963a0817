"""Finds a model in litellm's list of prices and capabilities, without importing litellm."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from harness_search.common.data import Json

_FILE = "model_prices_and_context_window_backup.json"
EXPORTED_CATALOG = Path(__file__).resolve().with_name(_FILE)
"""An exported project has a copy here, as it may not have litellm."""
_API = re.compile(r"/(converse|converse_like|invoke|responses)(?=/)")
"""Chooses among a provider's APIs, which cost the same."""
_RESELLERS = ("openrouter", "vercel_ai_gateway", "litellm_proxy")
"""They charge the maker's price."""
_PROVIDER_NAMES = {"google": "gemini", "x-ai": "xai", "mistralai": "mistral", "z-ai": "zai"}


def listing(name: str) -> Json:
    """The entry for a litellm name, or an empty one."""
    listed = _catalog()
    if name in listed:
        return listed[name]
    provider, _, rest = _API.sub("", name).partition("/")
    provider = _PROVIDER_NAMES.get(provider, provider)
    spellings = (rest, rest.replace(".", "-"))  # resellers write claude-sonnet-4.5
    for key in (key for bare in spellings for key in (f"{provider}/{bare}", bare)):
        if key in listed and listed[key].get("litellm_provider", "").startswith(provider):
            return listed[key]
    return listing(rest) if provider in _RESELLERS else {}


def catalog_file() -> Path:
    if EXPORTED_CATALOG.is_file():
        return EXPORTED_CATALOG
    spec = find_spec("litellm")
    assert spec and spec.origin
    return Path(spec.origin).with_name(_FILE)


@cache
def _catalog() -> dict[str, Json]:
    return dict(json.loads(catalog_file().read_bytes()))
