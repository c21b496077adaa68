import threading
from typing import NamedTuple

from orchestrator.fleet.transport import parallel


class Place(NamedTuple):
    host: str


HOSTS = [Place(f"gpu{number}.example") for number in range(100)]


def test_a_host_that_hangs_holds_up_no_other():
    others_done = threading.Semaphore(0)

    def work(place):
        if place == HOSTS[0]:
            return all(others_done.acquire(timeout=30) for _ in HOSTS[1:])
        others_done.release()
        return True

    assert parallel.each(HOSTS, work) == dict.fromkeys(HOSTS, True)


def test_thirty_two_hosts_are_asked_at_once_and_no_more():
    together = threading.Barrier(32, timeout=30)

    def work(place):
        together.wait()
        return threading.get_ident()

    assert len(set(parallel.each(HOSTS[:96], work).values())) == 32
