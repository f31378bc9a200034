import threading

import pytest

from causalfair import threads


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 4)


def test_every_core_works_at_once_and_answers_keep_their_order():
    together = threading.Barrier(4, timeout=20)

    def square(number):
        together.wait()
        return number**2

    assert list(threads.in_parallel(square, range(40))) == [number**2 for number in range(40)]


def test_work_within_a_thread_stays_on_it():
    def inner_threads(_):
        return set(threads.in_parallel(lambda _: threading.get_ident(), range(5))) == {threading.get_ident()}

    assert all(threads.in_parallel(inner_threads, range(6)))


def test_an_error_reaches_the_caller_and_stops_the_rest():
    started = []

    def fail(number):
        started.append(number)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        list(threads.in_parallel(fail, range(1_000)))
    assert len(started) < 20
