"""What every command shares: --debug, and the one map from errors to exit codes."""

import functools
import inspect
from collections.abc import Callable
from enum import IntEnum
from typing import Annotated, Any

import typer

from orchestrator.cli import output
from orchestrator.errors import BadInput, CannotTell, Dsv4Error, NeedsPerson, Refused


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
        try:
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
        raise typer.Exit(code)

    signature = inspect.signature(function, eval_str=True)
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), _DEBUG])  # type: ignore[attr-defined]
    run.__annotations__ = {**function.__annotations__, "debug": _DEBUG.annotation}
    return run


def _report(error: Exception, as_json: bool) -> Exit:
    if not isinstance(error, Dsv4Error):
        # Never exit 1 here: a script would read that as a definite "no".
        cause = str(error) if isinstance(error, OSError) else f"unexpected {type(error).__name__}: {error}"
        error = CannotTell(cause, "run again with --debug for the traceback")
    output.error(error.message, error.hint)
    if as_json:
        output.emit_json({"error": {"message": error.message, "hint": error.hint}})
    return next(code for kind, code in _CODES.items() if isinstance(error, kind))
