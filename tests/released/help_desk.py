"""Scripted models for the task that `harness-search init` wrote in the release."""

import json
import re
from pathlib import Path

from scripted import call, finish, last, text_of, tool_names

DECLINE = "Decline what was delivered long ago."
WAIT = "A parcel in transit is waited for."
UNSURE = {"usage": {"prompt_tokens": 200, "completion_tokens": 400}}


def small(request, knows=""):
    """Looks the order up. It says `refund`, at length, where it has not been told the rule."""
    if request["messages"][-1]["role"] != "tool":
        order = re.search(r"[A-Za-z]\d+", last(request))
        return call("find_order", order_id=order[0]) if order else finish("wait")
    told, result = knows + text_of(request), last(request)
    days = re.search(r'"days_ago": (\d+)', result)
    if "processing" in result:
        return finish("cancel")
    if days and int(days[1]) <= 30:
        return finish("refund")
    rule, decision = (DECLINE, "decline") if days else (WAIT, "wait")
    return finish(decision) if rule in told else finish("refund") | UNSURE


def frontier(request):
    """Knows both rules, and as the meta-agent proposes them."""
    if "submit_edit" not in tool_names(request):
        return small(request, DECLINE + WAIT)
    operations = [{"op": "change_rules", "add": [DECLINE, WAIT]}]
    form = {
        "summary": "State two rules",
        "failure_class": "knowledge",
        "prediction": "fewer refunds",
    }
    return call("submit_edit", **form, operations=operations)


def connect(server, folder, **scripts):
    """Write the folder's models.toml, with each model on the scripted server."""
    scripts = {"small": small, "frontier": frontier} | scripts
    entries = []
    for name, script in scripts.items():
        server.model(name, script)
        price = [10, 20] if name == "frontier" else [1, 2]
        entries.append(f'[{name}]\nname = "{name}"\nbase_url = "{server.url}"\nprice = {price}\n')
    Path(folder, "models.toml").write_text("".join(entries))


def without_ids(request):
    """What a model was sent, apart from the ids of calls."""
    kept = {name: value for name, value in request.items() if not name.startswith("_")}
    return json.loads(re.sub(r'"(id|tool_call_id)": "[^"]*"', r'"\1": ""', json.dumps(kept)))
