"""Users: one request a second through each router that answers. With no router, a few to each worker."""

from collections import Counter

from tests.simulation import model

_TRIES = 5
_REPLY_SECONDS = 4
_DIRECT_PAUSE = 10


class Clients:
    def __init__(self, world):
        self.world = world
        self.sent = 0
        self.failures = []
        self.reached = Counter()
        """How many requests each release has had."""

    def fail(self, why):
        self.failures.append(f"at {self.world.now:.0f} s: {why}")

    def tick(self):
        if not self.world.routers and self.world.now % _DIRECT_PAUSE == 0:
            for worker in self.world.workers.values():
                self.sent += 1
                if problem := model.problem_in([worker]) or self._serve([worker]):
                    self.fail(problem)
        for router in self.world.routers.values():
            if router.answers and router.name not in self.world.cut_off:
                self.sent += 1
                if problem := self._send(router):
                    self.fail(problem)

    def _send(self, router):
        choices = [router.choices(role) for role in self.world.topology.roles]
        if not all(choices):
            return f"{router.name} has no worker of some role"
        # The router picks each role's worker apart from the other's, and hides a failure by trying again.
        for _ in range(_TRIES):
            group = [self.world.random.choice(workers) for workers in choices]
            problem = model.problem_in(group) or self._serve(group)
            if problem is None:
                return "the reply is nonsense" if model.is_scrambled(group) else None
        return problem

    def _serve(self, group):
        now, process = self.world.now, group[-1].process
        self.reached.update(worker.process.launch.release for worker in group)
        if "crashes-on-traffic" in process.launch.patches:
            group[-1].crash("a user's request")
            return "the connection was closed"
        outcome = "error" if "fails-users" in process.launch.patches else "ok"
        for worker in group:
            worker.process.responses[outcome] += 1
        process.in_flight = [*(end for end in process.in_flight if end > now), now + _REPLY_SECONDS]
        return "HTTP 500" if outcome == "error" else None
