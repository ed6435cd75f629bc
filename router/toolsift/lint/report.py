"""Write findings for people and for scripts. `places` says where each tool is defined, by name."""

from collections import Counter
from collections.abc import Iterator, Mapping

from toolsift.lint import Finding
from toolsift.lint.rules import RULES, SEVERITIES, Rule

SAMPLES = 3
WORST_TOOLS = 5


def as_records(findings: list[Finding], places: Mapping[str, str]) -> list[dict[str, str | None]]:
    return [
        {
            "code": finding.rule.code,
            "name": finding.rule.name,
            "severity": finding.rule.severity,
            "tool": finding.tool,
            "location": places.get(finding.tool or ""),
            "message": finding.message,
            "why": finding.rule.why,
            "fix": finding.rule.fix,
        }
        for finding in findings
    ]


def concise(findings: list[Finding], places: Mapping[str, str]) -> Iterator[str]:
    for finding in findings:
        place = f"{places[finding.tool]}: {finding.tool}" if finding.tool else "catalog"
        yield f"{place}: {finding.rule.code} [{finding.rule.severity}] {finding.message}"


def grouped(findings: list[Finding], places: Mapping[str, str], most: int | None = None) -> Iterator[str]:
    """One block for each rule, the gravest first, with `most` findings in it."""
    for rule, found in _by_rule(findings):
        yield f"{_title(rule)}: {len(found):,}"
        yield from _advice(rule)
        for finding in found[:most]:
            where = f"{finding.tool} ({places[finding.tool]})" if finding.tool else "catalog"
            yield f"    {where}: {finding.message}"
        if most is not None and len(found) > most:
            yield f"    ...and {len(found) - most:,} more: --select {rule.code} --output-format full"
        yield ""


def summary(findings: list[Finding], places: Mapping[str, str]) -> Iterator[str]:
    yield from grouped(findings, places, SAMPLES)
    weights = {"error": 100, "warning": 10, "info": 1}
    scores: Counter[str] = Counter()
    for finding in findings:
        if finding.tool:
            scores[finding.tool] += weights[finding.rule.severity]
    if scores:
        yield f"Start with: {', '.join(name for name, _ in scores.most_common(WORST_TOOLS))}"


def statistics(findings: list[Finding]) -> Iterator[str]:
    for rule, found in _by_rule(findings):
        yield f"{len(found):>6} {_title(rule)}"


def rule_list() -> Iterator[str]:
    for rule in RULES.values():
        yield _title(rule)
        yield from _advice(rule)


def total(findings: list[Finding], tools: int) -> str:
    checked = f"{tools:,} tool{'s' * (tools != 1)}"
    counts = Counter(finding.rule.severity for finding in findings)
    parts = [
        f"{counts[severity]:,} {severity}{'s' * (counts[severity] > 1 and severity != 'info')}"
        for severity in SEVERITIES
        if counts[severity]
    ]
    return f"Found {', '.join(parts)} in {checked}." if findings else f"All checks passed! ({checked})"


def _by_rule(findings: list[Finding]) -> list[tuple[Rule, list[Finding]]]:
    groups: dict[Rule, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(finding.rule, []).append(finding)
    return sorted(groups.items(), key=lambda item: (SEVERITIES.index(item[0].severity), -len(item[1])))


def _title(rule: Rule) -> str:
    return f"{rule.code} {rule.name} [{rule.severity}]"


def _advice(rule: Rule) -> list[str]:
    return [f"  why: {rule.why}", f"  fix: {rule.fix}"]
