"""Work spread over the machine's cores, each with one BLAS thread.

BLAS's own threads change the rounding, and with it the terms that a search picks. The matrices are also
small enough for NumPy's and SciPy's pools to spend their time waiting on each other.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Generic, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_worker = threading.local()
_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@cache
def _pools() -> Any:
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last caller to leave restores the user's setting."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_pools().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


@cache
def cores() -> int:
    """Those that this process may use, by its affinity, its container's quota and LOKY_MAX_CPU_COUNT."""
    from joblib import cpu_count

    return int(cpu_count())


def in_parallel(
    work: Callable[[Item], Answer], items: Sequence[Item], most: int | None = None, *, nested: bool = False
) -> Iterator[Answer]:
    """``map`` on a thread for each core, or on ``most`` threads.

    Within such a thread it is plain ``map``, unless ``nested``. Answers come in order, and few are worked
    out ahead, so memory does not grow with the items.
    """
    threads = min(len(items), len(items) if most is None else most)
    busy = getattr(_worker, "busy", False) and not nested
    if threads < 2 or busy or (threads := min(threads, cores())) < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "busy", True))
    pending: deque[Future[Answer]] = deque()
    with one_thread():
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 4 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


class lazy(Generic[Answer]):
    """``cached_property`` without Python 3.11's lock, which makes all instances of a class take turns."""

    def __init__(self, compute: Callable[[Any], Answer]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Answer:
        if instance is None:
            return self  # type: ignore[return-value]
        answer: Answer = vars(instance).setdefault(self.compute.__name__, self.compute(instance))
        return answer
