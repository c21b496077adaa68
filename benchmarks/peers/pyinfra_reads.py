"""A pyinfra deploy that only gathers facts."""

from pyinfra import host
from pyinfra.facts.server import Command

answers = [host.get_fact(Command, line) for line in host.data.lines]
print("collected" if "ActiveState=active" in answers[0] else "nothing")
