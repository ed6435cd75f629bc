import pytest

from toolsift import ToolRouter
from toolsift.evaluation import EvalSet, LabelError, Turn, evaluate, load_sets, render_html, tables

TOOLS = [{"name": name, "description": f"Does {name}."} for name in "abcdefgh"]


class Echo:
    """Binds the tools that the last message spells out."""

    def __init__(self, tools):
        self.names = {tool["name"] for tool in tools}

    def retrieve(self, messages, k):
        return [word for word in messages[-1]["content"].split() if word in self.names][:k]


def turn(*said, tools="", **labels):
    roles = ["user", "assistant"] * len(said)
    messages = [{"role": role, "content": text} for role, text in zip(roles, said, strict=False)]
    return Turn(messages, list(tools), **labels)


@pytest.fixture
def report():
    turns = [
        turn("a b", tools="a", lang="en"),
        turn("b a", "ok", "a b", tools="b", lang="en"),
        turn("a", "ok", "a c d b", tools="b", lang="vi", source="t.csv:4"),
        turn("<script>alert(1)</script>", tools="c"),
        turn("hello"),
        turn("a"),
    ]
    return evaluate([EvalSet("letters", TOOLS, turns)], Echo, max_tools=2)


def test_every_figure_for_a_retriever_of_ones_own(report):
    [figures] = report.to_dict()["sets"]
    assert figures["recall"] == {"1": 0.25, "2": 0.5, "3": 0.5, "5": 0.75, "10": 0.75, "15": 0.75}
    assert (figures["turns"], figures["complete"], figures["mrr"]) == (4, 0.5, 0.375)
    assert (figures["small_talk_skipped"], figures["tasks_left_empty"]) == (0.5, 0.25)
    assert figures["tools_bound"] == pytest.approx(7 / 6)
    assert figures["tokens_saved_share"] == pytest.approx(1 - 7 / 6 / 8)
    assert figures["list_changes"] == 0.5
    by_lang = {lang: scores["recall"]["2"] for lang, scores in figures["by_lang"].items()}
    assert by_lang == {"(none)": 0, "en": 1, "vi": 0}
    assert figures["by_kind"] == {}
    assert figures["misses"][0] == {"source": "t.csv:4", "missed": ["b"], "bound": ["a", "c"]}
    assert report.sets[0].confusions() == {("b", "a"): 2}
    assert tables.verdict(report).startswith("max_tools=5 binds 75.0%")


def test_the_page_explains_misses_and_keeps_text_as_text(report):
    page = render_html(report)
    assert "rank 4" in page and "Outranked by" in page and "No tool was bound" in page
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page and "http" not in page.replace("http-equiv", "")


def test_sets_weigh_the_same_and_share_an_index():
    built = []
    small = EvalSet("small", TOOLS, [turn("a", tools="a")])
    large = EvalSet("large", TOOLS, [turn("a", tools="b")] * 9)
    report = evaluate([small, large], lambda tools: built.append(tools) or Echo(tools))
    assert (report.recall, len(built)) == (0.5, 1)
    assert tables.recall_table(report).rows[-1][:3] == ["mean", "10", "50.0"]


@pytest.mark.parametrize(("names", "recall"), [(["a", "a", "b"], 1), (["c", "d", "b"], 0)])
def test_repeats_and_names_past_the_cap_earn_nothing(names, recall):
    class Fixed(Echo):
        def retrieve(self, messages, k):
            return names

    assert evaluate([EvalSet("s", TOOLS, [turn("x", tools="b")])], Fixed, max_tools=2).recall == recall


@pytest.mark.parametrize(
    ("turns", "message"),
    [([turn("hello")], "No turn in 's' needs a tool"), ([turn("a", tools="z")], "no tool named 'z'")],
)
def test_sets_built_in_python_are_checked_too(turns, message):
    with pytest.raises(LabelError, match=message):
        evaluate([EvalSet("s", TOOLS, turns)], Echo)


def test_a_malformed_message_names_its_line():
    broken = Turn([{"role": "user", "content": 3}], ["a"], source="t.jsonl:9")
    with pytest.raises(LabelError, match=r"t\.jsonl:9"):
        evaluate([EvalSet("s", TOOLS, [broken])])


def test_toolsift_is_scored_on_what_select_binds():
    [sample] = load_sets()
    [result] = evaluate([sample.sample(25)]).sets
    router = ToolRouter(sample.tools, max_tools=3)
    for outcome in result.outcomes:
        assert set(outcome.bound_at[3]) == set(router.select(outcome.turn.messages).names)
