import select
import signal
from subprocess import PIPE

from harness_search.common.process_group import running


def test_a_command_that_is_stopped_at_once_leaves_no_child():
    """Many times, as the watcher may or may not have begun by then."""
    command = ["sh", "-c", "(trap '' TERM; echo started; exec sleep 20) & wait"]
    for _ in range(50):
        with running(command, stdout=PIPE) as process:
            process.stdout.readline()
        with process.stdout as shared:
            assert select.select([shared], [], [], 10)[0]  # it ends when the child has gone
        assert process.returncode == -signal.SIGTERM
