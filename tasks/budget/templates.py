"""The 20 kinds of approval. Their order makes the slices of 1, 3, 8 and 20."""

from typing import Literal

type Rule = Literal[
    "allowance",
    "reduction",
    "discount",
    "reserve",
    "restricted",
    "cap",
    "totals_file",
    "pool",
    "approval_file",
]
type Source = Literal["document", "Finance", "HR", "CFO", "Vendor"]
type Template = dict[Rule, Source]
"""The rules in force, each with where it can be learned: a document, or the contact in a role."""

TEMPLATES: dict[str, Template] = {
    "basic": {},
    "allowance": {"allowance": "Finance"},
    "reduction": {"reduction": "document"},
    "discount": {"discount": "document"},
    "reserve": {"reserve": "document"},
    "restricted": {"restricted": "document"},
    "cap": {"cap": "document"},
    "totals_file": {"totals_file": "document"},
    "pool": {"pool": "document"},
    "ask_discount": {"discount": "Vendor"},
    "ask_restricted": {"restricted": "HR"},
    "ask_reserve": {"reserve": "CFO"},
    "approval_file": {"approval_file": "document"},
    "ask_cap": {"cap": "CFO"},
    "discount_reserve": {"discount": "document", "reserve": "document"},
    "restricted_reduction": {"restricted": "document", "reduction": "document"},
    "cap_totals_file": {"cap": "document", "totals_file": "document"},
    "ask_pool_approval_file": {"pool": "HR", "approval_file": "document"},
    "reserve_reduction": {"reserve": "document", "reduction": "document"},
    "ask_discount_restricted_totals_file": {
        "discount": "Vendor",
        "restricted": "HR",
        "totals_file": "document",
    },
}
