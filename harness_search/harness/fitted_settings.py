"""The settings of the parts that are fitted on a bank. `fitted/` does the work."""

from pydantic import Field

from harness_search.common.data import Data


class Similar(Data):
    """Shows the model the solved steps nearest to this one, among the moves that are open."""

    count: int = Field(default=4, ge=1, le=100)
    for_text: bool = True
    """Also where the router has decided that the model is to speak."""


class Router(Data):
    """A kernel ridge regression from the end of the conversation to the next move."""

    shortlist: int = Field(default=3, ge=2)
    """Where it is unsure, the model chooses among so many of the likeliest moves."""
    decide_above: float | None = Field(default=0.9, ge=0, le=1)
    """It decides alone at this probability or more. 0 is always, and null never."""
    penalty: float = Field(default=0.01, gt=0)
    """Of large weights. Raise it where some solved steps are wrong."""
    spelling: float = Field(default=0.4, ge=0)
    """How much pieces of words count, beside the embedding."""
    context: float = Field(default=1.0, ge=0)
    """How much the assistant's message before the request counts."""


class Arguments(Data):
    """Holds each parameter to where the solved steps took its values from."""

    decide_above: float | None = Field(default=0.5, ge=0, le=1)
    """Where the router is sure of the tool, the likeliest arguments are used with no model at this
    probability or more. 0 is always, and null never."""
    shortlist: int | None = Field(default=None, ge=2, le=20)
    """Where it is unsure, the model chooses each value among so many of the likeliest. With null,
    it may write any value that the parameter's source allows."""
    penalty: float = Field(default=0.2, gt=0)
    """Of large weights in the tagger."""
