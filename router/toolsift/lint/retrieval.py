"""The check that a tool is found by its own examples."""

from collections.abc import Iterator, Sequence

from toolsift.lint.parameters import listed
from toolsift.router import ToolRouter
from toolsift.tools.spec import ToolSpec

EXAMPLE_RANK = 5


def router_over(specs: Sequence[ToolSpec]) -> ToolRouter:
    """Without the examples, which would find their own tool whatever its description says."""
    return ToolRouter({key: getattr(s, key) for key in ("name", "description", "parameters", "group")} for s in specs)


def check_examples(specs: Sequence[ToolSpec]) -> Iterator[tuple[str, str, str]]:
    router, rank = router_over(specs), max(1, min(EXAMPLE_RANK, len(specs) // 2))
    for spec in specs:
        for example in spec.examples:
            found = [hit.name for hit in router.search(example, rank)]
            if spec.name not in found:
                instead = f"{listed(found)} instead" if found else "no tool"
                yield spec.name, "example-not-retrieved", f"{example[:80]!r} finds {instead}"
