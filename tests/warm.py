"""Importing this runs one rollout, so that forked processes need import nothing more."""

import shop

import harness_search as hs
import harness_search.api
import harness_search.cli.display
import harness_search.search.strategies.racing
from harness_search.agents import rollout
from harness_search.models.exchange import Reply
from harness_search.models.usage import Usage
from harness_search.task.session import Session

with Session(shop.task, hs.Case("warm", "")) as session:
    rollout.run_agent(hs.Harness(), session, lambda request: Reply({"content": "5"}, Usage()))
