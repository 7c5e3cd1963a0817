import pytest

import harness_search as hs
from harness_search.common.event_loop import resolve
from harness_search.task.score import as_score
from harness_search.task.session import no_judge


@pytest.fixture(scope="session")
def grade(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")

    def grade(grader, expected, answer="", calls=(), ask=no_judge, **data):
        case = hs.Case("c1", "the request", expected, data)
        return as_score(resolve(grader(case, hs.Outcome(answer, calls, workspace, None, ask))))

    return grade
