"""`toolsift lint`"""

from collections.abc import Iterable
from pathlib import Path

import click
import orjson

from toolsift.cli.options import catalog_options, load_entries
from toolsift.runtime.garbage import collector_paused

SUMMARY_ABOVE = 40  # findings; more than a person reads one by one


def _split(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


@click.command()
@click.argument("sources", nargs=-1)
@catalog_options
@click.option("--select", metavar="RULES", multiple=True, callback=_split, help="Only these: TS3,look-alike.")
@click.option(
    "--ignore",
    metavar="RULES",
    multiple=True,
    callback=_split,
    help="Not these. RULE:GLOB exempts some tools only: TS103:browser_*.",
)
@click.option(
    "--severity",
    type=click.Choice(["error", "warning", "info"]),
    default="info",
    show_default=True,
    help="The least severity to report.",
)
@click.option(
    "--output-format",
    type=click.Choice(["full", "summary", "concise", "json"]),
    help=f"[default: full, or summary above {SUMMARY_ABOVE} findings]",
)
@click.option("--json", "as_json", is_flag=True, help="Short for --output-format json.")
@click.option("--statistics", is_flag=True, help="Show only a count for each rule.")
@click.option("--exit-zero", is_flag=True, help="Exit with status 0 even if there are findings.")
@click.option("--rules", "show_rules", is_flag=True, help="List the rules and exit.")
@collector_paused()
def command(
    sources: tuple[str, ...],
    catalogs: tuple[str, ...],
    mcp_config: Path | None,
    select: list[str],
    ignore: list[str],
    severity: str,
    output_format: str | None,
    as_json: bool,
    statistics: bool,
    exit_zero: bool,
    show_rules: bool,
) -> None:
    """Find tool definitions that a model will misuse, and say how to mend them.

    SOURCES are catalogs, as for --catalog. The exit status is 0 with no findings, 1 with some, and 2 if
    the catalog cannot be read.
    """
    from toolsift.lint import lint, report
    from toolsift.lint.rules import RULES, SEVERITIES

    if show_rules:
        _print(report.rule_list())
        return
    if not (sources or catalogs or mcp_config):
        raise click.UsageError("Name a catalog: toolsift lint tools.json")
    entries = load_entries([*sources, *catalogs], mcp_config)
    reported = SEVERITIES[: SEVERITIES.index(severity) + 1]
    minor = [rule.name for rule in RULES.values() if rule.severity not in reported]
    findings = lint(entries, select=select or ["ALL"], ignore=ignore + minor)
    places = {entry.name: entry.place for entry in entries if entry.name}
    if as_json or output_format == "json":
        click.echo(orjson.dumps(report.as_records(findings, places), option=orjson.OPT_INDENT_2))
    else:
        if statistics:
            _print(report.statistics(findings))
        elif output_format == "concise":
            _print(report.concise(findings, places))
        elif output_format == "summary" or (output_format is None and len(findings) > SUMMARY_ABOVE):
            _print(report.summary(findings, places))
        else:
            _print(report.grouped(findings, places))
        click.echo(report.total(findings, len(places)))
    if findings and not exit_zero:
        raise SystemExit(1)


def _print(lines: Iterable[str]) -> None:
    for line in lines:  # a catalog's text must not reach the terminal as escape codes
        click.echo(line if line.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line))
