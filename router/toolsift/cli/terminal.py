"""What commands print: plain lines, tables and a progress bar."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from toolsift.evaluation.tables import Table


def printable(text: str) -> str:
    """The text of a catalog or a log must not reach the terminal as escape codes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


def print_tables(tables: "Iterable[Table]") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Drawn
    from rich.text import Text

    # Told the terminal's real width, rich would cut figures short to fit it.
    console = Console(highlight=False, width=1000)
    for table in tables:
        rows = [[Text(printable(cell)) for cell in row] for row in table.rows]
        drawn = Drawn(
            title=Text(printable(table.title)),
            title_justify="left",
            box=box.SIMPLE_HEAD,
            padding=(0, 0, 0, 1),
            pad_edge=False,
            show_edge=False,
        )
        for place, (title, *cells) in enumerate(zip(table.header, *rows, strict=True)):
            width = max(text.cell_len for text in [*map(Text, title.split()), *cells])
            drawn.add_column(title, justify="right" if place else "left", width=width)
        for row in rows:
            drawn.add_row(*row, style="bold" if table.ends_with_mean and row is rows[-1] else "")
        console.print()
        console.print(drawn)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Call it with what is being done, how much is done, and the total. It shows only on a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda doing, done, total: bar.update(
            task, description=escape(printable(doing)), completed=done, total=total
        )
