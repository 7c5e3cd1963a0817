"""Times routing and the choice of examples, on a generated bank. It needs no language model.

    python scripts/bench_routing.py [--steps 10000] [--embedding-model NAME|none] [--dialogue]
        [--words N]

Run it twice: the second start reads the vectors and the router from disk.
"""

import argparse
import random
import resource
import statistics
import time

from harness_search.harness.bank import Bank, SolvedStep
from harness_search.harness.fitted.coverage import Coverage
from harness_search.harness.fitted.features import Situation
from harness_search.harness.fitted.nearest import StepIndex, nearest
from harness_search.harness.fitted.router import FittedRouter
from harness_search.harness.fitted_settings import Router
from harness_search.models.embeddings import ENGLISH

ACTIONS = "cancel change track renew return replace pause confirm".split()  # noqa: SIM905
THINGS = "order card ticket plan booking parcel licence payment account phone".split()  # noqa: SIM905
OPENINGS = ["Can you", "Please", "I would like to", "How do I", "Help me", "Is there a way to"]
ENDINGS = ["from last week", "before Friday", "for my mother", "as I moved", "right now"]
TIMED = 200


def generated(rng: random.Random, *, dialogue: bool) -> SolvedStep:
    action, thing = rng.choice(ACTIONS), rng.choice(THINGS)
    number = rng.randrange(10**5)
    request = f"{rng.choice(OPENINGS)} {action} the {thing} {number} {rng.choice(ENDINGS)}?"
    messages = [{"role": "user", "content": request}]
    if dialogue:
        asked = f"I have found customer {rng.randrange(10**5)}. What can I do for you?"
        messages[:0] = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": asked}]
    return SolvedStep(messages=tuple(messages), answer=f"{action}_{thing}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--embedding-model", default=ENGLISH)
    parser.add_argument("--dialogue", action="store_true", help="embed two texts a step")
    parser.add_argument("--words", type=int, default=0, help="add so many to each timed request")
    options = parser.parse_args()
    rng = random.Random(0)
    steps = [generated(rng, dialogue=options.dialogue) for _ in range(options.steps + TIMED)]
    bank = Bank(
        steps=tuple(steps[: options.steps]),
        labels=tuple(f"{action}_{thing}" for action in ACTIONS for thing in THINGS),
        embedding_model=None if options.embedding_model == "none" else options.embedding_model,
    )

    started = time.process_time()
    StepIndex.of(bank)
    Coverage.of(bank)
    indexed = time.process_time()
    FittedRouter.of(bank, Router())
    print(f"{len(bank.steps):,} steps of {len(bank.labels)} labels, in CPU time")
    print(f"index: {indexed - started:.1f} s; router: {time.process_time() - indexed:.1f} s")

    times_ms, right = [], 0
    for step in steps[options.steps :]:
        more = rng.choices(" ".join(OPENINGS + ENDINGS).split(), k=options.words)
        request = {"role": "user", "content": " ".join([step.request, *more])}
        started = time.process_time()
        situation = Situation.of([*step.messages[:-1], request])
        Coverage.of(bank).familiarity(situation)
        (moves,) = FittedRouter.of(bank, Router()).probabilities([situation])
        shortlist = list(moves)[:3]
        nearest(bank, situation, 4, set(shortlist).__contains__)
        times_ms.append(1000 * (time.process_time() - started))
        right += shortlist[0].label == step.answer
    median, slow = statistics.median(times_ms), statistics.quantiles(times_ms, n=20)[-1]
    print(
        f"a step: median {median:.1f} ms, 95th percentile {slow:.1f} ms; {right / TIMED:.0%} right"
    )
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
