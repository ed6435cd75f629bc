"""`toolsift lint`"""

from pathlib import Path

import click
import orjson

from toolsift.cli.options import catalog_options, load_entries, overlay_option
from toolsift.cli.terminal import print_lines
from toolsift.runtime.garbage import collector_paused

SUMMARY_ABOVE = 40  # findings; more than a person reads one by one


def _split(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


@click.command()
@click.argument("sources", nargs=-1)
@catalog_options
@overlay_option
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
    overlay: Path | None,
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
        print_lines(report.rule_list())
        return
    if not (sources or catalogs or mcp_config):
        raise click.UsageError("Name a catalog: toolsift lint tools.json")
    entries = load_entries([*sources, *catalogs], mcp_config)
    reported = SEVERITIES[: SEVERITIES.index(severity) + 1]
    minor = [rule.name for rule in RULES.values() if rule.severity not in reported]
    findings = lint(entries, select=select or ["ALL"], ignore=ignore + minor, overlay=overlay)
    places = {entry.name: entry.place for entry in entries if entry.name}
    if as_json or output_format == "json":
        click.echo(orjson.dumps(report.as_records(findings, places), option=orjson.OPT_INDENT_2))
    else:
        if statistics:
            print_lines(report.statistics(findings))
        elif output_format == "concise":
            print_lines(report.concise(findings, places))
        elif output_format == "summary" or (output_format is None and len(findings) > SUMMARY_ABOVE):
            print_lines(report.summary(findings, places))
        else:
            print_lines(report.grouped(findings, places))
        click.echo(report.total(findings, len(places)))
    if findings and not exit_zero:
        raise SystemExit(1)
