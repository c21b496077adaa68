"""The ways in which a command can end badly. `cli.command` maps each to its exit code."""

from collections.abc import Iterable
from difflib import get_close_matches


class Dsv4Error(Exception):
    """Names the thing and the cause; `hint` is the next step."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    @property
    def in_one_line(self) -> str:
        return self.message + (f" ({self.hint})" if self.hint else "")


class Doubt(UserWarning):
    """Input that is valid, and likely not what was meant. The command goes on."""


class Refused(Dsv4Error):
    """The answer is no, as for a patch that does not apply."""


class BadInput(Dsv4Error):
    """Bad usage or input. Nothing was changed."""


class CannotTell(Dsv4Error):
    """Could not tell or could not start: unreachable, locked, inconclusive."""


class HostError(CannotTell):
    """A host could not be reached, or could not do what was asked."""


class Unreachable(HostError):
    """A host could not be reached, so what was asked of it may or may not have been done."""


class NeedsPerson(Dsv4Error):
    """The fleet is not in a known good state."""


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    close = get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return f'did you mean "{close[0]}"?' if close else None
