"""Holds numpy to one thread: on small arrays and a busy machine, more make it ten times slower."""

from harness_search.search.strategies.protocol import Steps


def on_one_thread[T](steps: Steps[T]) -> Steps[T]:
    """The limit is lifted while the driver answers a batch."""
    from threadpoolctl import ThreadpoolController  # its import sets an environment variable

    pools, answers = ThreadpoolController(), None
    while True:
        try:
            with pools.limit(limits=1, user_api="blas"):
                batch = next(steps) if answers is None else steps.send(answers)
        except StopIteration as stop:
            value: T = stop.value
            return value
        answers = yield batch
