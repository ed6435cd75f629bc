"""The manual's pages, and what they hold."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
READMES = sorted(ROOT.glob("README*.md"))
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info.strip() in languages]


def script(code_blocks):
    """One program, in which each line has its number on the page."""
    lines = []
    for block in code_blocks:
        lines += [""] * (block.map[0] + 1 - len(lines)) + block.content.splitlines()
    return "\n".join(lines)
