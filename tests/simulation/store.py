"""The lease and the records on simulated hosts."""

import time
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase

from orchestrator.fleet.store.copies import Witness
from orchestrator.fleet.store.store import Store


class SimulatedStore(Store):
    def __init__(self, connection, inventory, clock):
        super().__init__(inventory, clock)
        self._connection = connection

    @contextmanager
    def acquire_on(self, place, mine):
        with self._connection.call("acquire", place.host) as host:
            other = host.lease
            if other is None:
                host.lease = self._connection.leases[place.host] = replace(mine, since=time.time())
        try:
            yield other
        finally:
            self._connection.hang_up(place.host)

    def holder_on(self, place, deadline=120):
        with self._connection.call("holder", place.host) as host:
            return host.lease

    def break_on(self, place):
        with self._connection.call("break", place.host) as host:
            host.lease = None

    def grant_on(self, place, token):
        with self._connection.call("grant", place.host) as host:
            host.permits.add(token)

    def revoke_on(self, place):
        with self._connection.call("revoke", place.host) as host:
            host.permits.clear()

    def read_from(self, place, pattern, newest, deadline):
        with self._connection.call("read", place.host) as host:
            names = [name for name in sorted(host.files) if fnmatchcase(name, pattern)]
            return {name: host.files[name] for name in names[-newest:]}

    def write_to(self, place, token, name, text):
        with self._connection.call("write", place.host) as host:
            if not (isinstance(place, Witness) or (host.lease and host.lease.token == token)):
                return False
            self._connection.need_space(place.host)
            host.files[name] = text
            return True
