from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the server had cached."""
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None where a price is unknown."""
    seconds: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            None if mine is None or theirs is None else mine + theirs,
            self.seconds + other.seconds,
        )
