"""What commands show: results on stdout, everything else on stderr."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

# Exit codes
CHECK_FAILED = 1  # the command ran, and its verdict is no or some of its inputs were refused
BAD_INPUT = 2
INTERRUPTED = 130


def say(message: str) -> None:
    """Print a message to stderr."""
    typer.echo(message, err=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table to stdout. Cells are plain text, never markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a pipe or a file has no edge to wrap at
    console.print(table)


@contextmanager
def progress(streaming: bool = False) -> Iterator[Callable[[str, float], None]]:
    """Yield a function that takes the step's name and the share of all work done.

    A terminal gets a bar; a log gets one line for each step. A command `streaming` results needs neither where
    those results scroll by.
    """
    if streaming and (sys.stdout.isatty() or not sys.stderr.isatty()):
        yield lambda step, share_done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    announced: set[str] = set()
    with Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1.0)

        def report(step: str, share_done: float) -> None:
            if not console.is_terminal and step not in announced:
                announced.add(step)
                say(f"{step}...")
            bar.update(task, description=step, completed=share_done)

        yield report
