"""Which tools may be sent, found and called. Every surface asks here, and doubt is a refusal."""

import inspect
import reprlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from toolsift.errors import SelectionError
from toolsift.ranking.scores import Mask
from toolsift.tools.builtins import builtin_name, is_hosted
from toolsift.tools.patterns import Spelling, ToolNames, name_list

Test = Callable[[str], bool | Awaitable[bool]]


class Permissions:
    """A tool is permitted if every `allow` permits it and no `deny` pattern names it.

    Judging can block. An async surface does it under `anyio.to_thread.run_sync`, from where a test is awaited.
    """

    def __init__(self, allow: "Allow" = None, deny: Iterable[str] = ()) -> None:
        self._tests: tuple[Test, ...] = ()
        self._allowed: tuple[list[str], ...] = ()
        self._denied = name_list(deny)
        if isinstance(allow, Permissions):
            self._tests, self._allowed, self._denied = allow._tests, allow._allowed, allow._denied + self._denied
        elif callable(allow):
            self._tests = (allow,)
        elif allow is not None:
            self._allowed = (name_list(allow),)

    @property
    def restricted(self) -> bool:
        return bool(self._tests or self._allowed or self._denied)

    def narrowed(self, allow: "Allow") -> Self:
        """Permits only what both permit."""
        both, other = copy(self), Permissions(allow)
        both._tests, both._allowed = self._tests + other._tests, self._allowed + other._allowed
        both._denied = self._denied + other._denied
        return both

    def mask(self, names: ToolNames) -> Mask:
        mask = np.ones(len(names.spellings), np.bool_)
        for patterns in self._allowed:
            allowed = np.zeros_like(mask)
            allowed[[row for pattern in patterns for row in names.find(pattern)]] = True
            mask &= allowed
        mask[[row for pattern in self._denied for row in names.find_broadly(pattern)]] = False
        for test in self._tests:
            rows = np.flatnonzero(mask)
            mask[rows] = _judge(test, [names.spellings[row] for row in rows.tolist()])
        return mask

    def permits(self, name: str, own_name: str | None = None) -> bool:
        return not self.restricted or bool(self.mask(ToolNames([Spelling(name, own_name or name)]))[0])

    def permitted_builtin(self, tool: dict[str, Any]) -> dict[str, Any] | None:
        """The tool, a namespace less its forbidden members, or None. Only `deny` covers what the provider runs."""
        name = str(builtin_name(tool))
        if not self.restricted:
            return tool
        if tool.get("type") != "namespace":
            rules = Permissions(deny=self._denied) if is_hosted(tool) else self
            return tool if rules.permits(name) else None
        members = [member for member in tool.get("tools") or () if isinstance(member, dict)]
        kept = [member for member in members if self.permits(f"{name}.{member.get('name')}", str(member.get("name")))]
        return (tool if kept == tool["tools"] else tool | {"tools": kept}) if kept else None

    def unmatched_denials(self, names: ToolNames) -> list[str]:
        """A message for each `deny` pattern that names no tool, and so protects nothing."""
        return [names.explain_miss(pattern, "--deny") for pattern in self._denied if not names.find_broadly(pattern)]

    def unmatched_grants(self, names: ToolNames) -> list[str]:
        patterns = [pattern for allowed in self._allowed for pattern in allowed]
        return [names.explain_miss(pattern, "--allow") for pattern in patterns if not names.find(pattern)]


Allow = Iterable[str] | Test | Permissions | None


def _judge(test: Test, spellings: Sequence[Spelling]) -> list[bool]:
    """By the tool's own name, unless the test singles out its respelled name for refusal."""
    verdicts = _ask(test, [own_name for _, own_name in spellings])
    respelled = [at for at, (name, own_name) in enumerate(spellings) if verdicts[at] and name != own_name]
    for at, permitted in zip(respelled, _ask(test, [spellings[at].name for at in respelled]), strict=True):
        if not permitted:
            # A test that lists what it permits refuses every other spelling too, which says nothing of this tool.
            head, underscore, rest = spellings[at].name.partition("_")
            verdicts[at] = not _ask(test, [f"{head}~{rest}" if underscore else f"{head}~"])[0]
    return verdicts


def _ask(test: Test, names: Sequence[str]) -> list[bool]:
    answers: list[Any] = [test(name) for name in names]
    if set(map(type, answers)) <= {bool}:
        return answers
    answers = resolved(answers)
    for name, answer in zip(names, answers, strict=True):
        if type(answer) is not bool:
            raise SelectionError(f"allow({name!r}) must return True or False, not {reprlib.repr(answer)}.")
    return answers


def resolved(answers: list[Any]) -> list[Any]:
    """With each awaitable awaited, on the event loop that this thread works for."""
    if not any(map(inspect.isawaitable, answers)):
        return answers
    import anyio.from_thread

    async def await_all() -> list[Any]:
        return [await answer if inspect.isawaitable(answer) else answer for answer in answers]

    try:
        return anyio.from_thread.run(await_all)
    except anyio.NoEventLoopError:
        raise SelectionError("`allow` is async, so it needs an async call, such as aselect or ainvoke.") from None
    finally:
        for answer in filter(inspect.iscoroutine, answers):
            answer.close()
