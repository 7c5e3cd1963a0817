"""Check that a real model sees its tools, calls and results, with and without worked examples.

python scripts/check_real_templates.py local/HuggingFaceTB/SmolLM3-3B
python scripts/check_real_templates.py any-name --base-url http://127.0.0.1:8080/v1
"""

import argparse
import sys
import time

import harness_search as hs

INSTRUCTIONS = "Look the parcel up, then say which city it is in."
EXAMPLE = {
    "input": "Where is parcel B2?",
    "calls": [{"name": "find_parcel", "arguments": {"code": "B2"}, "result": "In Lima."}],
    "answer": "Lima",
}


def passes(model: hs.Model, instructions: str, examples: list[object]) -> bool:
    looked_up = []

    def find_parcel(code: str) -> str:
        """Say where a parcel is."""
        looked_up.append(code)
        return "In Tromso."

    task = hs.Task(instructions, [], [find_parcel], max_steps=4)
    started = time.monotonic()
    try:
        answer = hs.solve(task, hs.Harness(examples=examples), "Where is parcel A7?", model=model)
    except hs.HarnessSearchError as error:
        answer = f"error: {error}"
    passed = looked_up == ["A7"] and "Tromso" in answer and not answer.startswith("error")
    print(
        f"{len(examples)} examples: {'pass' if passed else 'FAIL'} in "
        f"{time.monotonic() - started:.0f} s; looked up {looked_up}; answered {answer!r}",
        flush=True,
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--base-url")
    parser.add_argument("--think", action="store_true", help="leave /no_think out of the prompt")
    args = parser.parse_args()
    model = hs.Model(args.model, base_url=args.base_url, price=(0, 0), timeout_s=1800)
    instructions = INSTRUCTIONS if args.think else f"{INSTRUCTIONS} /no_think"
    outcomes = [passes(model, instructions, examples) for examples in ([], [EXAMPLE])]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
