"""Names that users give for tools."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from toolsift.errors import SelectionError


def check_known(names: Iterable[str], known: Collection[str], argument: str) -> None:
    for name in names:
        if name not in known:
            close = get_close_matches(str(name), known, 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise SelectionError(f"{argument} names {name!r}, which is not in the catalog.{hint}")
