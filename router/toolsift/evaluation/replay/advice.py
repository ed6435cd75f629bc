"""What to do, in plain sentences, from the trials that were run."""

from toolsift.evaluation.replay.trials import SetTrials, Trial, Way

ENOUGH_RECALL = 0.95  # where a miss fails the task
WORTH_ROUTING = 0.9  # of the cost of binding everything
FEW_SEARCHES = 1.0  # a run
_LEAST_GAIN = 0.01
_OPENAI_MAX_TOOLS = 128


def advise(each: SetTrials) -> list[str]:
    if each.tools <= each.given.max_tools:
        return [f"Bind everything: there are only {each.tools} tools, and the cap is {each.given.max_tools}."]
    untaught = [trial for trial in each.trials if not trial.taught]
    return [
        *(_on_learning(each.given, trial) for trial in each.trials if trial.taught),
        f"With `select`, which cannot recover from a miss: {_on_select(untaught)}",
        f'With a wrapper and tool_changes="list": {_on_wrapper(untaught, "list", each.tools)}',
        f'With a wrapper and tool_changes="inline": {_on_wrapper(untaught, "inline", each.tools)}',
    ]


def _on_learning(given: Trial, taught: Trial) -> str:
    before, after = _recall(given), _recall(taught)
    change = f"taught half of the tasks, first-use recall on the rest is {after:.1%}, against {before:.1%}."
    return f"{'Run `toolsift learn`' if after - before >= _LEAST_GAIN else 'Learning adds nothing yet'}: {change}"


def _on_select(trials: list[Trial]) -> str:
    if enough := [trial for trial in trials if _recall(trial) >= ENOUGH_RECALL]:
        best = min(enough, key=lambda trial: trial.max_tools)
        return f"use {_settings(best)}, which binds {_recall(best):.1%} of first uses."
    best = max(trials, key=_recall)
    return f"bind everything, or use a wrapper. At best, {_settings(best)} binds {_recall(best):.1%} of first uses."


def _on_wrapper(trials: list[Trial], way: Way, tools: int) -> str:
    def cost(trial: Trial) -> float:
        return trial.scores[way].cost_against_all or 0.0

    def rank(trial: Trial) -> tuple[float, float]:
        return max(trial.scores[way].searches_a_run, FEW_SEARCHES), round(cost(trial), 2)

    cheap = [trial for trial in trials if cost(trial) <= WORTH_ROUTING]
    best = min(cheap, key=rank) if cheap else min(trials, key=cost)
    figures = (
        f"costs {cost(best):.2f} times as much as binding everything, "
        f"with {best.scores[way].searches_a_run:.1f} searches a run."
    )
    if cheap:
        return f"use {_settings(best)}. It {figures}"
    unless = f", if your provider takes {tools:,} tools" if tools > _OPENAI_MAX_TOOLS else ""
    return f"bind everything{unless}. At best, {_settings(best)} {figures}"


def _recall(trial: Trial) -> float:
    return trial.scores["select"].first_use_recall.value


def _settings(trial: Trial) -> str:
    return f"max_tools={trial.max_tools}" + (f" with always_include={list(trial.pins)}" if trial.pins else "")
