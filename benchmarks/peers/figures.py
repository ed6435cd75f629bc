"""The comparisons as Markdown tables and a plot."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from toolsift.evaluation.run import CAPS

from .lineup import PEERS
from .results import OURS, Comparison

_RECALLS = [f"@{k}" for k in CAPS]


def suite_tables(suite: Comparison) -> str:
    parts = [_caption(suite, "turns"), _means(suite), "### Recall@15 by set", _by_set(suite)]
    if OURS in suite.retrievers:
        parts += ["### Where a peer wins", _losses(suite)]
    return "\n\n".join(parts)


def people_table(people: Comparison) -> str:
    retrievers = people.best_first("@15")
    columns = {
        f"{name} {cap}": [figures.sets[name][cap] for figures in retrievers.values()]
        for name in people.sizes
        for cap in ("@5", "@15")
    }
    return f"{_caption(people, 'turns')}\n\n{_by_retriever(retrievers, columns)}"


def runs_table(runs: Comparison) -> str:
    retrievers = runs.best_first("first use")
    columns = {
        f"{name} ({size.tools} tools)": [figures.sets[name]["first use"] for figures in retrievers.values()]
        for name, size in runs.sizes.items()
    }
    for heading, column in [("mean", "first use"), ("all calls", "all calls"), ("runs with no miss", "no miss")]:
        columns[heading] = [figures.mean[column] for figures in retrievers.values()]
    return f"{_caption(runs, 'runs')}\n\n{_by_retriever(retrievers, columns)}"


def replace_section(page: Path, name: str, text: str) -> None:
    start, end = f"<!-- {name}: start -->", f"<!-- {name}: end -->"
    before, rest = page.read_text(encoding="utf-8").split(start)
    _, after = rest.split(end)
    page.write_text(f"{before}{start}\n{text}\n{end}{after}", encoding="utf-8")


def plot(suite: Comparison, file: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.6), layout="constrained")
    axes = figure.subplots()
    styles = {peer.name: {"linewidth": 1.3, "linestyle": "--" if peer.window > 1 else "-"} for peer in PEERS}
    styles[OURS] = {"color": "black", "linewidth": 2.8}
    for name, figures in suite.best_first("@15").items():
        recall = [figures.mean[cap] for cap in _RECALLS]
        axes.plot(CAPS, recall, marker="o", markersize=3.5, label=f"{name} ({recall[-1]:.1f})", **styles[name])
    axes.set(xticks=CAPS, xlabel="Cap on tools bound", ylabel=f"Recall, mean of {len(suite.sizes)} sets (%)")
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, title="Recall@15 in brackets")
    # The same figures give the same file, so a rerun leaves no diff.
    with rc_context({"svg.hashsalt": "toolsift", "svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None})


def _caption(comparison: Comparison, cases: str) -> str:
    total = sum(size.cases for size in comparison.sizes.values())
    releases = ", ".join(sorted({each.release for name, each in comparison.retrievers.items() if name != OURS}))
    return f"{len(comparison.sizes)} sets ({total:,} {cases}), in percent. Peers: {releases or 'none'}."


def _means(suite: Comparison) -> str:
    columns = [*_RECALLS, "95% CI @15", "all found", "nDCG", "MRR"]
    rows = []
    for name, figures in suite.best_first("@15").items():
        cells = {column: f"{value:.1f}" for column, value in figures.mean.items()}
        cells["95% CI @15"] = f"{cells['low']}–{cells['high']}"
        rows.append([_label(name), *(cells[column] for column in columns)])
    return _table(["retriever", *columns], rows)


def _by_set(suite: Comparison) -> str:
    retrievers = suite.best_first("@15")
    rows = [
        [name, str(size.tools), str(size.cases), *_best_in_bold([f.sets[name]["@15"] for f in retrievers.values()])]
        for name, size in suite.sizes.items()
    ]
    return _table(["set", "tools", "turns", *retrievers], rows)


def _losses(suite: Comparison) -> str:
    rows = []
    for name, ours in suite.retrievers[OURS].sets.items():
        for cap, recall in ours.items():
            rivals = {peer: f.sets[name][cap] for peer, f in suite.retrievers.items() if cap in f.sets[name]}
            best = max(rivals, key=rivals.__getitem__)
            if rivals[best] > recall:
                rows.append([name, cap.removeprefix("@"), f"{recall:.1f}", f"{rivals[best]:.1f}", best])
    text = _table(["set", "cap", "toolsift", "best peer", "which"], rows) if rows else "No figure here is a peer's win."
    if any(len(row) < len(CAPS) for figures in suite.retrievers.values() for row in figures.sets.values()):
        text += (
            "\n\nThis list may be incomplete below a cap of 15. Not every peer has a figure on record for "
            "each set at those caps."
        )
    return text


def _by_retriever(names: Iterable[str], columns: dict[str, list[float]]) -> str:
    rows = zip(map(_label, names), *map(_best_in_bold, columns.values()), strict=True)
    return _table(["retriever", *columns], rows)


def _label(name: str) -> str:
    return f"**{name}**" if name == OURS else name


def _best_in_bold(values: Sequence[float]) -> list[str]:
    return [f"**{value:.1f}**" if value == max(values) else f"{value:.1f}" for value in values]


def _table(header: list[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
