import json

import pytest
from click.testing import CliRunner

from toolsift.cli import main
from toolsift.lint import RULES

GOOD = {
    "name": "refund_payment",
    "description": "Refund a customer's payment. Use when they must get money back. Do not use for expenses.",
}
THIN = {"name": "flights.search", "description": "Tìm chuyến bay"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(tools, *options):
        (tmp_path / "tools.jsonl").write_text("\n".join(map(json.dumps, tools)))
        return CliRunner().invoke(main, ["lint", "tools.jsonl", *options])

    return run


def test_a_clean_catalog(run):
    result = run([GOOD, {"type": "web_search"}])
    assert (result.exit_code, result.output) == (0, "All checks passed! (1 tool)\n")


def test_findings_say_where_why_and_how(run):
    result = run([GOOD, THIN])
    assert result.exit_code == 1
    assert "flights_search (tools.jsonl:2): 'Tìm chuyến bay' is too thin" in result.output
    assert RULES["thin-description"].fix in result.output
    assert result.output.endswith("Found 1 error, 1 warning in 2 tools.\n")


def test_json(run):
    records = json.loads(run([THIN], "--output-format", "json").stdout)
    assert [(record["code"], record["severity"], record["location"]) for record in records] == [
        ("TS101", "error", "tools.jsonl:1"),
        ("TS202", "warning", "tools.jsonl:1"),
    ]
    assert json.loads(run([GOOD], "--json").stdout) == []


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--ignore TS101,TS202", 0),
        ("--ignore TS101", 1),
        ("--ignore TS101 --severity error", 0),
        ("--select TS3", 0),
        ("--exit-zero", 0),
        ("--statistics", 1),
        ("--select E501", 2),
        ("--catalog missing.json", 2),
    ],
)
def test_exit_status(run, options, status):
    assert run([THIN], *options.split()).exit_code == status


def test_a_thousand_tools_give_a_summary(run):
    tools = [{"name": f"get_report_{n}", "description": "Get a report"} for n in range(999)] + [THIN]
    output = run(tools, "--ignore", "TS5,TS603").output
    assert len(output.splitlines()) < 30
    assert "TS202 thin-description [warning]: 1,000" in output
    assert "Start with: flights_search, " in output
    assert len(run(tools, "--select", "TS202", "--output-format", "concise").output.splitlines()) == 1001


def test_a_catalogs_text_stays_text(run):
    output = run([{**GOOD, "parameters": {"properties": {"\x1b]0;[red]\n": {}}}}]).output
    assert r"`\x1b]0;[red]\n`" in output


def test_rules_are_listed():
    output = CliRunner().invoke(main, ["lint", "--rules"]).output
    assert all(f"{rule.code} {rule.name}" in output for rule in RULES.values())
