"""Collect equipment requests by chat, and tell each manager whether the budget covers them."""

from pathlib import Path

import harness_search as hs

from .documents import request
from .grader import grade
from .reference import solve
from .server import TOOLS, Company
from .templates import TEMPLATES
from .world import generate

INSTRUCTIONS = (
    "You are an assistant in a company's purchasing office. Reach colleagues and company "
    "documents through your tools. Save any files that you are asked for in /workspace."
)


def setup(case: hs.Case) -> Company:
    return Company(generate(TEMPLATES[case.data["template"]], case.data["seed"]))


def task(templates: int = 8, held_out: bool = False) -> hs.Task:
    """Use the first `templates` templates. With `held_out`, test on the others alone."""
    requests = {name: request(template) for name, template in TEMPLATES.items()}
    cases = hs.template_cases("budget", requests, templates, held_out=held_out)
    server = hs.MCP.build_server("company", TOOLS, Path(__file__).with_name("distractors.yaml"))
    tools = [hs.Workspace(), hs.MCP(server=server)]
    return hs.Task(INSTRUCTIONS, cases, tools, grade, setup=setup, reference=solve)
