"""Running a study's batches here, on the machine's cores, or wherever joblib is told to."""

import pickle
import sys
import time
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

from joblib import Parallel, delayed, wrap_non_picklable_objects
from joblib.parallel import LokyBackend, get_active_backend

from causalfair.display.progress import progress
from causalfair.threads import cores, one_thread

Answer = TypeVar("Answer")

MOST_ROWS_FOR_PROCESSES = 100_000  # Larger data sets would fill the memory, and their tests use threads.
_SECONDS_FOR_PROCESSES = 8.0  # The work that must remain for their start to pay.


def answers(
    tasks: Iterator[Callable[[], Answer]], total: int, workers: int | None, spread: bool
) -> Iterator[Answer]:
    """Each task's answer, in order. If they may ``spread``, long work moves to a process on each core."""

    def run() -> Iterator[Answer]:
        jobs, rest, (backend, configured) = workers, tasks, get_active_backend()
        if workers is None and configured is None and isinstance(backend, LokyBackend):
            may_move, seconds = spread and cores() > 1, list[float]()
            for done, task in enumerate(tasks):
                # The quicker of the last two, since a model's first task pays for imports and compilation.
                is_long = done > 1 and min(seconds) * (total - done) > _SECONDS_FOR_PROCESSES
                if may_move and is_long and (may_move := _is_portable(task)):
                    jobs, rest = cores(), chain([task], tasks)
                    break
                start, answer = time.perf_counter(), task()
                seconds = [*seconds[-1:], time.perf_counter() - start]
                yield answer
            else:
                return
        yield from Parallel(jobs, return_as="generator")(delayed(_alone)(task) for task in rest)

    with one_thread():
        yield from progress(run(), "study", total)


def _alone(task: Callable[[], Answer]) -> Answer:
    with one_thread():  # The order of a threaded sum would depend on the number of workers.
        return task()


def _is_portable(task: Callable[[], object]) -> bool:
    """Processes cannot share an accelerator's memory, nor a user's function that cannot be pickled."""
    if "jax" in sys.modules and sys.modules["jax"].default_backend() != "cpu":
        return False
    try:
        pickle.dumps(wrap_non_picklable_objects(task))
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True
