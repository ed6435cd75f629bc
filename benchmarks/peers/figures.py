"""The comparison as Markdown tables and a plot."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

from toolsift.evaluation import Estimate, Report
from toolsift.evaluation.tables import percent

from .lineup import Peer

START, END = "<!-- figures: start -->", "<!-- figures: end -->"

Peers = Mapping[Peer, Report]


def markdown(ours: Report, peers: Peers) -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in sorted({peer.package for peer in peers}))
    return "\n\n".join(
        [
            f"Mean over {len(ours.sets)} sets ({ours.scores.turns:,} turns), in percent. Peers: {packages}.",
            _means(ours, peers),
            "### Recall@15 by set",
            _by_set(ours, peers),
            "### Where a peer wins",
            _losses(ours, peers),
        ]
    )


def replace_section(page: Path, text: str) -> None:
    before, rest = page.read_text(encoding="utf-8").split(START)
    _, after = rest.split(END)
    page.write_text(f"{before}{START}\n{text}\n{END}{after}", encoding="utf-8")


def plot(ours: Report, peers: Peers, file: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.6), layout="constrained")
    axes = figure.subplots()
    caps = list(ours.scores.recall)
    lines = [("toolsift", ours, {"color": "black", "linewidth": 2.8})] + [
        (peer.name, peers[peer], {"linewidth": 1.3, "linestyle": "--" if peer.window > 1 else "-"})
        for peer in _best_first(peers)
    ]
    for name, report, style in lines:
        recall = [100 * estimate.value for estimate in report.scores.recall.values()]
        axes.plot(caps, recall, marker="o", markersize=3.5, label=f"{name} ({recall[-1]:.1f})", **style)
    axes.set(xticks=caps, xlabel="Cap on tools bound", ylabel=f"Recall, mean of {len(ours.sets)} sets (%)")
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, title="Recall@15 in brackets")
    # The same figures give the same file, so a rerun leaves no diff.
    with rc_context({"svg.hashsalt": "toolsift", "svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None})


def _means(ours: Report, peers: Peers) -> str:
    named = [("**toolsift**", ours)] + [(peer.name, peers[peer]) for peer in _best_first(peers)]
    rows = []
    for name, report in named:
        scores = report.scores
        low, high = scores.recall[15].interval
        others = map(percent, (scores.complete, scores.ndcg, scores.mrr))
        rows.append([name, *map(percent, scores.recall.values()), f"{100 * low:.1f}–{100 * high:.1f}", *others])
    caps = [f"@{k}" for k in ours.scores.recall]
    return _table(["retriever", *caps, "95% CI @15", "all found", "nDCG", "MRR"], rows)


def _by_set(ours: Report, peers: Peers) -> str:
    order = _best_first(peers)
    rows = []
    for place, each in enumerate(ours.sets):
        recall = [report.sets[place].scores.recall[15] for report in (ours, *(peers[peer] for peer in order))]
        best = percent(max(recall, key=lambda estimate: estimate.value))
        cells = [f"**{cell}**" if cell == best else cell for cell in map(percent, recall)]
        rows.append([each.name, str(len(each.specs)), str(each.scores.turns), *cells])
    return _table(["set", "tools", "turns", "toolsift", *(peer.name for peer in order)], rows)


def _losses(ours: Report, peers: Peers) -> str:
    rows = []
    for place, each in enumerate(ours.sets):
        for k, recall in each.scores.recall.items():
            rivals: dict[str, Estimate] = {p.name: r.sets[place].scores.recall[k] for p, r in peers.items()}
            best = max(rivals, key=lambda name: rivals[name].value)
            if round(rivals[best].value, 3) > round(recall.value, 3):
                rows.append([each.name, str(k), percent(recall), percent(rivals[best]), best])
    if not rows:
        return "No peer has higher recall than toolsift on any set, at any of these caps."
    return _table(["set", "cap", "toolsift", "best peer", "which"], rows)


def _best_first(peers: Peers) -> list[Peer]:
    return sorted(peers, key=lambda peer: -peers[peer].recall)


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
