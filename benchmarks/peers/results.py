"""The published figures, kept so that one retriever can be measured again without the others."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

FILE = Path(__file__).with_name("results.json")
OURS = "toolsift"

Row = dict[str, float]
"""Percentages, by the name of their column."""


class Size(BaseModel):
    tools: int
    cases: int
    """Turns, or runs."""


class Figures(BaseModel):
    """Of one retriever."""

    release: str
    mean: Row
    sets: dict[str, Row]


class Comparison(BaseModel):
    sizes: dict[str, Size] = {}
    retrievers: dict[str, Figures] = {}

    def best_first(self, column: str) -> dict[str, Figures]:
        """After toolsift."""
        return dict(sorted(self.retrievers.items(), key=lambda item: (item[0] != OURS, -item[1].mean[column])))

    def updated(self, sizes: dict[str, Size], measured: dict[str, Figures]) -> "Comparison":
        """Figures that were taken on other sets are dropped."""
        kept = self.retrievers if sizes == self.sizes else {}
        return Comparison(sizes=sizes, retrievers=kept | measured)


class Results(BaseModel):
    suite: Comparison = Comparison()
    people: Comparison = Comparison()
    runs: Comparison = Comparison()

    @classmethod
    def load(cls) -> Self:
        return cls.model_validate_json(FILE.read_bytes())

    def save(self) -> None:
        FILE.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")
