"""A router in memory, with sglang-router's habits, and its host's copy of the store."""

START_SECONDS = 3
NOTICES_AFTER = 180
"""Seconds until its health checks change their mind about a worker."""


class SimulatedRouter:
    def __init__(self, world, router):
        self.world = world
        self.router = router
        self.state = "active"
        self.answers_from = 0
        self.members = {worker: worker.is_ready for worker in world.workers.values()}
        """Each with whether the router holds it to be healthy."""
        self.held = set()
        """Left out of its command line."""
        self.awaited = []
        """On the command line that it started with, and taken in as soon as they are healthy."""
        self._doubted_since = {}
        self.lease = None
        self.files = {}
        self.permits = set()
        self.intruders = set()
        """Withdrawn workers that were added again, or were still awaited. Nobody is blamed before seeing them."""
        self.seen = set()

    @property
    def name(self):
        return self.router.host

    @property
    def answers(self):
        return self.state == "active" and self.answers_from <= self.world.now

    def is_leased_to(self, token):
        return self.lease is not None and self.lease.token == token

    def stop(self):
        self.state, self.members, self.awaited = "inactive", {}, []

    def start(self):
        """It has forgotten every call that it got."""
        self.stop()
        self.state, self.answers_from = "active", self.world.now + START_SECONDS
        self.awaited = [worker for worker in self.world.workers.values() if worker not in self.held]

    def take_in(self, worker):
        self.members[worker] = True
        self._doubted_since.pop(worker, None)

    def intrude(self, worker):
        self.intruders.add(worker)
        self.seen.discard(worker)

    def tick(self):
        if not self.answers:
            return
        for worker in [worker for worker in self.awaited if worker.serves]:
            self.awaited.remove(worker)
            self.take_in(worker)
            self.world.news.add(None)
            if worker in self.held:
                self.intrude(worker)
        for worker, is_healthy in self.members.items():
            if worker.serves == is_healthy:
                self._doubted_since.pop(worker, None)
            elif self.world.now - self._doubted_since.setdefault(worker, self.world.now) >= NOTICES_AFTER:
                self.members[worker] = not is_healthy

    def choices(self, role):
        return [worker for worker, is_healthy in self.members.items() if is_healthy and worker.worker.role == role]
