"""The command line: parse, make one library call, print. Errors end here."""

import contextlib
import gc
import io
import logging
import os
import sys
from collections.abc import Iterator
from typing import Annotated, Any, TextIO

import typer
from typer.core import TyperGroup

from oocw2v import __version__, errors
from oocw2v.base import system, terminal
from oocw2v.cli import documents, foreign, querying, recommending, running, searching, upkeep
from oocw2v.errors import Error, OptionError


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # as it is for a shell's completion
            foreign.refuse(args, self.commands)
        return super().parse_args(ctx, args)


app = typer.Typer(
    name="oocw2v",
    cls=_Commands,
    help="Train and use embeddings of words, documents and items in a fixed amount of RAM.\n\n"
    "Example: oocw2v train news.model articles.txt --memory 512M",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for commands in (running, querying, searching, documents, recommending, upkeep):
    app.add_typer(commands.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"oocw2v {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Only here to declare --version."""


@contextlib.contextmanager
def _as_a_command() -> Iterator[None]:
    """Messages keep their flags, keys are UTF-8 in any locale, and a terminal gets no escapes."""
    before = errors.reword, sys.stdout, sys.stderr
    errors.reword = str
    sys.stdout = _prepared(sys.stdout, "surrogateescape")
    sys.stderr = _prepared(sys.stderr, "backslashreplace")
    log, warnings = logging.getLogger("oocw2v"), logging.StreamHandler()
    warnings.setLevel(logging.WARNING)
    warnings.setFormatter(logging.Formatter("warning: %(message)s"))
    log.addHandler(warnings)  # for those of work that shows no progress
    try:
        yield
    finally:
        log.removeHandler(warnings)
        errors.reword, sys.stdout, sys.stderr = before


def _prepared(stream: TextIO, on_error: str) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(encoding="utf-8", errors=on_error, newline="\n")
    return terminal.Guarded(stream) if stream.isatty() else stream


@_as_a_command()
def main() -> None:
    # numba imports all of scipy.linalg if it is installed: 25 MB and 0.2 s that nothing here uses.
    sys.modules.setdefault("scipy.linalg", None)  # type: ignore[arg-type]
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what is freed
    system.share_one_heap()
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    output = sys.stdout  # typer may wrap it, to hide a closed pipe that Python would then report
    status: str | int | None = 1
    try:
        try:
            app(prog_name="oocw2v", windows_expand_args=False)  # a key may hold a * or a $
        except SystemExit as ending:
            status = ending.code
            raise
        finally:
            gc.freeze()  # or Python would walk all of numba's objects, several times, to exit
            output.flush()
    except (Error, OSError) as error:
        if not system.is_closed_pipe(error):  # there, `| head` has seen enough
            print(f"error: {error}", file=sys.stderr)
            status = 2 if isinstance(error, OptionError) else 1
        os.dup2(system.open_to_write(os.devnull), output.fileno())
        sys.exit(status)
    except MemoryError:
        sys.exit("error: the machine ran out of memory; run it again with a lower --memory")
