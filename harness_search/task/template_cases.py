"""Generated cases from a slice of a task's templates, with the others held out on request."""

import random
from collections.abc import Callable, Mapping

from harness_search.common.data import Json
from harness_search.common.errors import BadInput

SLICES = (1, 3, 8, 20)
_SPLITS = ["train"] * 20 + ["val"] * 20 + ["test"] * 60


def template_cases(
    name: str, requests: Mapping[str, str], templates: int, *, held_out: bool = False
) -> Callable[[int], list[Json]]:
    """For `Task(cases=...)`: 100 cases, each with a `template` and a `seed` for its `setup`.

    `requests` has each template's request, and the first `templates` are used. With `held_out`,
    the test cases use the others alone. `name` keeps two tasks' seeds apart.
    """
    sizes = tuple(size for size in SLICES if size + bool(held_out) <= len(requests))
    if type(templates) is not int or templates not in sizes:
        raise BadInput(f"with held_out={held_out}, set templates to one of {sizes}")
    seen, unseen = list(requests)[:templates], list(requests)[templates:]

    def cases(seed: int) -> list[Json]:
        rng, rows = random.Random(f"{name} {seed}"), []
        for index, split in enumerate(_SPLITS):
            choices = unseen if held_out and split == "test" else seen
            template, own_seed = choices[index % len(choices)], rng.getrandbits(32)
            row = {"id": f"{template}-{own_seed:08x}", "input": requests[template], "split": split}
            rows.append(row | {"template": template, "seed": own_seed})
        return rows

    return cases
