"""What the manual shows works as printed."""

import re
import shlex
import shutil
import sys
from itertools import pairwise, takewhile
from urllib.parse import unquote, urlsplit

import pytest
from click.testing import CliRunner

from pages import PAGES, READMES, ROOT, blocks, script, tokens
from toolsift.catalog import BUNDLED
from toolsift.cli import main

COMMANDS = {
    command: None
    for readme in READMES
    for block in blocks(readme, "sh", "bash", "shell", "console")
    for command in re.findall(r"\btoolsift ((?:route|lint|bench)\b.*)", block.content.replace("\\\n", ""))
}


def named(path):
    return path.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=named)
def test_a_pages_python_runs(page, run, tmp_path):
    program = tmp_path / "page.py"
    program.write_text(script(blocks(page, "python")), encoding="utf-8")
    run(sys.executable, program)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=named)
def test_an_example_runs(example, run):
    assert run(sys.executable, example).strip()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_readmes_command_runs(command, tmp_path, monkeypatch):
    """In a folder with the reader's own `tools.json` and `turns.csv`. Other paths are the checkout's."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(BUNDLED, "tools.json")
    (tmp_path / "turns.csv").write_text("query,tools\nWhat's the weather in Hanoi?,get_weather\n")
    words = takewhile(lambda word: word not in ("&&", "|", ">"), shlex.split(command, comments=True))
    arguments = [str(ROOT / word) if "/" in word and (ROOT / word).exists() else word for word in words]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code in ((0, 1) if arguments[0] == "lint" else (0,)), result.output
    assert result.output


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    return [urlsplit(link) for token in inline if (link := token.attrGet("href") or token.attrGet("src"))]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = [text.content for opening, text in pairwise(tokens(page)) if opening.type == "heading_open"]
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_relative_links_resolve(page):
    def resolves(link):
        target = page.parent / unquote(link.path) if link.path else page
        anchored = link.fragment and target.suffix == ".md"
        return target.exists() and (not anchored or unquote(link.fragment) in anchors(target))

    assert [link.geturl() for link in links(page) if not link.scheme and not resolves(link)] == []
