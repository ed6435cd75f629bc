"""An overlay: what a user adds to tools that others own, and which of them are hidden."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from toolsift.catalog.files import read_documents
from toolsift.errors import CatalogError
from toolsift.tools.patterns import Spelling, ToolNames
from toolsift.tools.spec import ToolSpec

OverlaySource = str | Path | Mapping[str, Any] | None

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Texts = Annotated[list[_Text], BeforeValidator(lambda given: [given] if isinstance(given, str) else given or [])]


class _Addition(BaseModel):
    model_config = ConfigDict(extra="forbid")

    examples: _Texts = []
    group: _Text | None = None
    description: _Text | None = None


class _OverlayFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tools: dict[_Text, _Addition] | None = None
    hide: _Texts = []


class Overlay:
    """Additions change how tools are ranked, and never what the model is sent."""

    def __init__(self, source: OverlaySource = None) -> None:
        """`source` is a JSON or YAML file, or what such a file holds."""
        documents = [("overlay", source or {})]
        if isinstance(source, str | Path):
            documents = list(read_documents(Path(source).expanduser()))
        self.hidden: list[str] = []
        self._additions: list[tuple[str, _Addition]] = []
        for place, document in documents:
            content = _validated(document, place)
            self.hidden += content.hide
            self._additions += (content.tools or {}).items()

    def apply(self, specs: Sequence[ToolSpec]) -> list[ToolSpec]:
        """Examples join a tool's own, a description goes before its own, and the last group that names it wins."""
        changed = list(specs)
        names = _names(specs if self._additions else ())
        for pattern, addition in self._additions:
            for row in names.find(pattern):
                spec = changed[row]
                changed[row] = replace(
                    spec,
                    examples=(*spec.examples, *addition.examples),
                    group=addition.group or spec.group,
                    description="\n".join(filter(None, (addition.description, spec.description))),
                )
        return changed

    def hides(self, specs: Sequence[ToolSpec]) -> set[int]:
        names = _names(specs if self.hidden else ())
        return {row for pattern in self.hidden for row in names.find_broadly(pattern)}

    def unmatched(self, specs: Sequence[ToolSpec]) -> Iterator[str]:
        """A message for each pattern that names none of these tools."""
        names = _names(specs if self._additions or self.hidden else ())
        patterns = [pattern for pattern, _ in self._additions if not names.find(pattern)]
        patterns += [pattern for pattern in self.hidden if not names.find_broadly(pattern)]
        return (names.explain_miss(pattern, "The overlay") for pattern in patterns)


def _names(specs: Sequence[ToolSpec]) -> ToolNames:
    return ToolNames([Spelling(spec.name, spec.own_name) for spec in specs])


def _validated(document: Any, place: str) -> _OverlayFile:
    try:
        content = _OverlayFile.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"{key}: " for key in problem["loc"])
        reason = {"extra_forbidden": "unknown key", "model_type": "expected keys"}.get(problem["type"], problem["msg"])
        raise CatalogError(
            f"{place}: {where}{reason}. An overlay has `hide`, a list of names, and `tools`, which gives each name "
            "`examples`, a `group` or a `description`."
        ) from None
    for pattern in content.hide:
        if "," in pattern:  # it would hide nothing
            raise CatalogError(f"{place}: hide names {pattern!r}, which no tool is called. Give a list of names.")
    return content
