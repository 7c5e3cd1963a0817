"""What calls cost. A model with no known price is not free."""

from dataclasses import dataclass

from harness_search.core.trajectory import Usage
from harness_search.models.model import Model
from harness_search.models.quiet import litellm

MILLION = 1_000_000


@dataclass(frozen=True)
class Price:
    """Dollars per token."""

    input: float
    output: float
    cached: float
    listed_as: str | None = None
    """Set if litellm's list gave the price. It also knows of tiers and of cache writes."""
    dearest_input: float = 0.0
    dearest_output: float = 0.0

    def cost(self, usage: Usage) -> float:
        fresh = usage.input_tokens - usage.cached_tokens
        return (
            fresh * self.input
            + usage.cached_tokens * self.cached
            + usage.output_tokens * self.output
        )

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        per_input = max(self.input, self.cached, self.dearest_input)
        return input_tokens * per_input + output_tokens * max(self.output, self.dearest_output)


def price_of(model: Model) -> Price | None:
    if model.price is not None:
        per_input, per_output, *cached = (part / MILLION for part in model.price)
        return Price(per_input, per_output, cached[0] if cached else per_input)
    if model.is_local:
        return Price(0.0, 0.0, 0.0)  # nobody sends a bill
    # The list itself, as litellm's look-up asks some servers and calls unknown models free.
    provider, _, bare = model.name.partition("/")
    name = model.name
    if name not in litellm.model_cost:
        if not litellm.model_cost.get(bare, {}).get("litellm_provider", "").startswith(provider):
            return None
        name = bare
    listed = litellm.model_cost[name]
    per_input = listed.get("input_cost_per_token") or 0.0
    per_output = listed.get("output_cost_per_token") or 0.0
    if not per_input and not per_output:
        return None

    def dearest(*prefixes: str) -> float:
        rates = (rate for key, rate in listed.items() if key.startswith(prefixes))
        return max((rate for rate in rates if isinstance(rate, float)), default=0.0)

    return Price(
        per_input,
        per_output,
        listed.get("cache_read_input_token_cost") or per_input,
        name,
        dearest("input_cost_per_token", "cache_creation_input_token_cost"),
        dearest("output_cost_per_token", "output_cost_per_reasoning_token"),
    )
