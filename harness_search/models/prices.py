"""What calls cost. A model with no known price is not free."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from harness_search.common.data import Json
from harness_search.models.catalog import listing
from harness_search.models.model import Model
from harness_search.models.usage import Usage

MILLION = 1_000_000
CLAUDE_CACHE_WRITE = 1.25
"""What Claude charges for input that it writes to its cache, relative to other input."""
_RATE = re.compile(
    r"(?:(?P<output>output_cost_per_(?:reasoning_)?token)|input_cost_per_token"
    r"|cache_creation_input_token_cost)(?:_above_(?P<above>\d+)k_tokens)?(?:_(?P<service>[a-z]+))?"
)


class Tier(NamedTuple):
    """Rates that may apply to a prompt of more than `above` tokens."""

    above: float
    input: float = 0.0
    output: float = 0.0


@dataclass(frozen=True)
class Price:
    """Dollars per token."""

    input: float
    output: float
    cached: float
    cache_write: float = 0.0
    """The surcharge on input that is written to the provider's cache."""
    tiers: tuple[Tier, ...] = ()
    is_listed: bool = False
    """It is from litellm's list, so litellm's figure for a call is the more exact."""

    def cost(self, usage: Usage, cache_write_tokens: int = 0) -> float:
        fresh = usage.input_tokens - usage.cached_tokens
        return (
            fresh * self.input
            + usage.cached_tokens * self.cached
            + cache_write_tokens * self.cache_write
            + usage.output_tokens * self.output
        )

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        per_input, per_output = max(self.input + self.cache_write, self.cached), self.output
        for tier in self.tiers:
            if input_tokens > tier.above:
                per_input, per_output = max(per_input, tier.input), max(per_output, tier.output)
        return input_tokens * per_input + output_tokens * per_output


def price_of(model: Model) -> Price | None:
    if model.price is not None:
        per_input, per_output, *cached = (part / MILLION for part in model.price)
        surcharge = per_input * (CLAUDE_CACHE_WRITE - 1) if "claude" in model.name else 0.0
        return Price(per_input, per_output, cached[0] if cached else per_input, surcharge)
    if model.is_local:
        return Price(0.0, 0.0, 0.0)  # nobody sends a bill
    listed = listing(model.name)
    rates = next(iter(listed.get("tiered_pricing", ())), {}) | listed
    per_input = rates.get("input_cost_per_token") or 0.0
    per_output = rates.get("output_cost_per_token") or 0.0
    if not per_input and not per_output:
        return None
    return Price(
        per_input,
        per_output,
        rates.get("cache_read_input_token_cost") or per_input,
        max(0.0, (rates.get("cache_creation_input_token_cost") or 0.0) - per_input),
        _tiers(listed, model.settings),
        is_listed=True,
    )


def _tiers(listed: Json, settings: Json) -> tuple[Tier, ...]:
    """The listed rates that a model with these settings can be charged."""
    settings = settings | settings.get("extra_body", {})
    tiers = [
        Tier(
            tier["range"][0],
            max(
                tier.get("input_cost_per_token", 0), tier.get("cache_creation_input_token_cost", 0)
            ),
            tier.get("output_cost_per_token", 0),
        )
        for tier in listed.get("tiered_pricing", ())
        if "range" in tier
    ]
    for key, rate in listed.items():
        found = _RATE.fullmatch(key)
        if found and rate and found["service"] in (None, settings.get("service_tier")):
            above = 1000 * int(found["above"] or 0)
            tiers.append(Tier(above, output=rate) if found["output"] else Tier(above, input=rate))
    factor = 1.0
    for option in ("speed", "inference_geo"):  # Claude's, which multiply every rate
        factor *= listed.get("provider_specific_entry", {}).get(settings.get(option), 1)
    return tuple(Tier(tier.above, tier.input * factor, tier.output * factor) for tier in tiers)
