"""What every command shares: --debug, and the one map from errors to exit codes."""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import Annotated, Any, get_args

import typer

from orchestrator.cli import advice, output
from orchestrator.errors import BadInput, CannotTell, Doubt, Dsv4Error, NeedsPerson, Refused


class Exit(IntEnum):
    OK = 0
    NO = 1
    USAGE = 2
    UNKNOWN = 3
    STUCK = 4
    INTERRUPTED = 130
    BROKEN_PIPE = 141


_CODES = {Refused: Exit.NO, BadInput: Exit.USAGE, CannotTell: Exit.UNKNOWN, NeedsPerson: Exit.STUCK}
_DEBUG = inspect.Parameter(
    "debug",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--debug", help="Show tracebacks.")],
)


def group(summary: str) -> typer.Typer:
    # Plain help: importing Rich would double the time that --help takes.
    return typer.Typer(help=summary, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def command(function: Callable[..., Exit | None]) -> Callable[..., None]:
    """Wrap a command, which returns its exit code (None is 0) and calls its --json option `as_json`."""

    @functools.wraps(function)
    def run(*, debug: bool = False, **options: Any) -> None:
        if debug:
            _show_handled_faults()
        if "limit" in options:
            options["limit"] = _one_pattern(options["limit"])
        output.activity.advised_no_inventory = False
        try:
            with _showing_doubts(is_quiet=options.get("quiet", False)):
                code = function(**options) or Exit.OK
        except KeyboardInterrupt:
            output.progress("interrupted")
            code = Exit.INTERRUPTED
        except BrokenPipeError:
            # As a shell reports it. Typer's exit 1 would read as a definite "no".
            output.discard_the_rest()
            code = Exit.BROKEN_PIPE
        except typer.Exit:
            raise
        except Exception as error:
            if debug:
                raise
            code = _report(error, as_json=options.get("as_json", False))
        if code != Exit.BROKEN_PIPE:
            _remind_of(options.get("inventory"))
        raise typer.Exit(code)

    signature = inspect.signature(function, eval_str=True)
    parameters = [*map(_repeatable_limit, signature.parameters.values()), _DEBUG]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _remind_of(inventory: str | None) -> None:
    if inventory and output.activity.advised_no_inventory and (note := advice.reminder(inventory)):
        with suppress(BrokenPipeError):
            output.progress(note, "yellow")


@contextmanager
def _showing_doubts(is_quiet: bool) -> Iterator[None]:
    """Each once. Cron would mail them every night."""
    usual, seen = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if category is not Doubt:
            usual(message, category, *where, **more)
        elif not is_quiet and str(message) not in seen:
            seen.add(str(message))
            output.progress(f"warning: {message}", "yellow")

    with warnings.catch_warnings(action="always", category=Doubt):
        warnings.showwarning = show
        yield


def _show_handled_faults() -> None:
    """A run that meets a fault of ours undoes itself and does not raise, so its traceback is logged."""
    import logging

    logger = logging.getLogger("orchestrator")
    logger.setLevel(logging.DEBUG)
    logger.handlers = [logging.StreamHandler()]


def _repeatable_limit(parameter: inspect.Parameter) -> inspect.Parameter:
    """Left alone, a second --limit would replace the first without a word."""
    if parameter.name != "limit":
        return parameter
    return parameter.replace(annotation=Annotated[list[str] | None, get_args(parameter.annotation)[1]])


def _one_pattern(limits: list[str] | None) -> str | None:
    return ",".join(limits) if limits else None


def _report(error: Exception, as_json: bool) -> Exit:
    if not isinstance(error, Dsv4Error):
        # Never exit 1 here: a script would read that as a definite "no".
        cause = str(error) if isinstance(error, OSError) else f"unexpected {type(error).__name__}: {error}"
        error = CannotTell(cause, "run again with --debug for the traceback")
    output.error(error.message, error.hint)
    if as_json:
        output.emit_json({"error": {"message": error.message, "hint": error.hint}})
    return next(code for kind, code in _CODES.items() if isinstance(error, kind))
