"""A model's name, address and price."""

import math
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from harness_search.common.data import Json
from harness_search.common.environment import own_environment
from harness_search.common.errors import BadInput, describe
from harness_search.common.spelling import near_miss
from harness_search.models.catalog import listing

MODELS_FILE = "models.toml"
LOCAL = "local/"
KEY_VARIABLES: set[str] = set()
"""Where this process's models have their keys. A user's program is given none of them."""
_WORD = r"(?:[A-Z]{1,15}\d{0,2}|[A-Z\d]{1,5})"
_SAFE_TO_SHOW = re.compile(rf"{_WORD}(?:_{_WORD}){{0,7}}")
"""Short words in capitals, as in MY_SERVER_KEY. Any other name may be a key, pasted by mistake."""
_NAME_NOT_KEY = "api_key_env takes a variable's name, such as MY_KEY, and not the key itself"


@dataclass(frozen=True)
class Model:
    __pydantic_config__ = {"extra": "forbid"}

    name: str
    """A litellm name, the name on the server at `base_url`, or `local/...`."""
    base_url: str | None = None
    api_key_env: str | None = None
    """The environment variable that holds the key. The key itself is never stored."""
    price: Sequence[float] | None = None
    """Dollars per million tokens: input, output and optionally cached input."""
    settings: Json = field(default_factory=dict)
    """As litellm names them. A harness's decoding settings take precedence."""
    timeout_s: float = 300.0
    check_truncation: bool = True
    """Turn it off for a server whose counts of prompt tokens raise a false alarm."""
    usd_per_hour: float | None = None
    """What a server of your own costs. Reports go by it; budgets go by `price`."""

    def __post_init__(self) -> None:
        variable = self.api_key_env
        if variable and not variable.isidentifier() and variable not in own_environment():
            raise BadInput(_NAME_NOT_KEY)
        self._note_key_variables()
        if self.price is not None and not (
            len(self.price) in (2, 3)
            and all(isinstance(part, int | float) and 0 <= part < math.inf for part in self.price)
        ):
            raise BadInput(
                "give a price as the numbers IN,OUT[,CACHED], in dollars per million tokens"
            )
        if self.usd_per_hour is not None and not 0 <= self.usd_per_hour < math.inf:
            raise BadInput("give a model's usd_per_hour as a number of dollars, 0 or more")
        if self.base_url is not None:
            try:
                address = urlsplit(self.base_url)
                usable = address.scheme in ("http", "https") and address.port != 0
            except ValueError:
                usable = False
            if not usable or not address.hostname:
                raise BadInput("give the base URL in full, such as http://localhost:8000/v1")
            if address.password:
                raise BadInput("take the password out of the base URL, and use api_key_env")
        if not 0 < self.timeout_s < 10**6:
            raise BadInput("give a model's timeout_s as a positive number of seconds")
        if secret := {"api_key", "api_base", "base_url"} & self.settings.keys():
            raise BadInput(f"in place of the setting {min(secret)}, use base_url and api_key_env")

    @property
    def is_local(self) -> bool:
        return self.name.startswith(LOCAL)

    def is_greedy(self, temperature: float | None) -> bool:
        """Under a harness with this temperature, the request alone decides the reply.

        A server's batching makes its replies vary even at zero.
        """
        if not self.is_local:
            return False
        if temperature is not None:
            return temperature == 0
        from harness_search.models.local.server import local_server

        # Its default depends on its template, so the model is loaded.
        settings = local_server(self.name.removeprefix(LOCAL)).defaults | self.settings
        return bool(settings["temperature"] == 0)

    @property
    def label(self) -> str:
        """For messages. A URL's query may hold a key."""
        return f"{self.name} at {self.base_url.partition('?')[0]}" if self.base_url else self.name

    @property
    def api_key(self) -> str | None:
        self._note_key_variables()  # a cluster's worker gets the model ready made
        if self.api_key_env is None:
            return None
        if not (key := own_environment().get(self.api_key_env, "").strip()):
            if _SAFE_TO_SHOW.fullmatch(self.api_key_env):
                raise BadInput(f"{self.name} needs a key; set {self.api_key_env}")
            raise BadInput(f"{self.name} needs a key, and its variable is not set; {_NAME_NOT_KEY}")
        return key

    @property
    def identity(self) -> Json:
        """What decides its replies. A server can move, and a key change, within a run."""
        return {"name": self.name, "settings": self.settings}

    def _note_key_variables(self) -> None:
        if self.api_key_env:
            KEY_VARIABLES.add(self.api_key_env)
        elif "/" in self.name and not self.is_local:
            KEY_VARIABLES.add(f"{self.name.partition('/')[0].upper()}_API_KEY")  # as in litellm


def resolve_model(
    model: str | Model,
    *,
    folder: Path | None = None,
    base_url: str | None = None,
    price: Sequence[float] | None = None,
) -> Model:
    """Look a name up in `models.toml`, in the working folder and then in `folder`."""
    if isinstance(model, str):
        model = _named(model, [Path.cwd(), *([folder] if folder else [])], base_url)
    return replace(
        model, base_url=base_url or model.base_url, price=model.price if price is None else price
    )


def _named(name: str, folders: list[Path], base_url: str | None) -> Model:
    known: list[str] = []
    for file in filter(Path.is_file, (folder / MODELS_FILE for folder in folders)):
        try:
            entries = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            if name in entries:
                return TypeAdapter(Model).validate_python(entries[name])
        except (tomllib.TOMLDecodeError, UnicodeError, ValidationError, BadInput) as error:
            raise BadInput(f"fix {file}: {describe(error)}") from error
        known += entries
    # A server of the user's, or a provider, may have a model of nearly an entry's name.
    if not base_url and "/" not in name and (meant := near_miss(name, known)) and not listing(name):
        raise BadInput(f"{MODELS_FILE} has no model {name!r}; did you mean {meant}?")
    return Model(name)
