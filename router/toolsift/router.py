"""`ToolRouter`: a catalog, a model, and the calls that users make."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeVar

from toolsift.catalog import ToolSpec
from toolsift.catalog.load import load_entries
from toolsift.catalog.overlay import Overlay, OverlaySource
from toolsift.encoders.loading import load_encoder
from toolsift.errors import ConversationError, SelectionError, ToolsiftError
from toolsift.messages.conversation import Message, as_list, parse_conversation
from toolsift.ranking.catalog import IndexedCatalog
from toolsift.ranking.learning import Learner
from toolsift.ranking.lessons import Lessons
from toolsift.ranking.reader import MessageCache, Reader
from toolsift.ranking.state import CatalogState
from toolsift.ranking.teaching import LessonBatch
from toolsift.runtime.faults import Faults
from toolsift.selection.constraints import check_limit, check_pins
from toolsift.selection.explain import Explanation, explain
from toolsift.selection.permissions import Allow, Permissions
from toolsift.selection.replay import StepCache
from toolsift.selection.result import Hit, Selection
from toolsift.selection.step import Step
from toolsift.selection.telemetry import observed
from toolsift.storage.vectors import Progress, open_stored
from toolsift.tools.patterns import name_list
from toolsift_indexes import Vectors

Tools = Iterable[Any] | str | Path
Wrapped = TypeVar("Wrapped")

# By the package of a base class. Only names are compared, so that no other framework is imported.
_INTEGRATIONS = {
    "langchain_core": "frameworks.langchain.model",
    "openai": "wire.sdk",
    "anthropic": "wire.sdk",
    "pydantic_ai": "frameworks.pydantic_ai",
    "agents": "frameworks.openai_agents",
}


class ToolRouter:
    """Binds, for each model call, only the few tools that matter. Threads can share one router.

    `tools` are functions, LangChain tools, pydantic models, dicts, or the path of a catalog.
    `model` is a hub name, a folder, a SentenceTransformer or LangChain `Embeddings`.
    `index` is a file or a `postgresql://` URL, which keeps the vectors and what was learned.
    `overlay` is a file that adds examples, groups or descriptions to tools, and hides others.
    """

    def __init__(
        self,
        tools: Tools = (),
        max_tools: int = 15,
        *,
        max_tokens: int = 20_000,
        always_include: Iterable[str] = (),
        skip_small_talk: bool = True,
        model: Any = None,
        device: str = "cpu",
        index: str | Path | None = None,
        overlay: OverlaySource = None,
        progress: Progress | None = None,
    ) -> None:
        check_limit("max_tools", max_tools)
        check_limit("max_tokens", max_tokens)
        self.max_tools, self.max_tokens = max_tools, max_tokens
        self.always_include = tuple(name_list(always_include))
        self.skip_small_talk = skip_small_talk
        check_pins(self.always_include, max_tools, 0)
        tools, self.overlay = _listed(tools), Overlay(overlay)
        self._origin = {"model": model, "device": device, "index": index, "overlay": overlay}
        self.encoder = load_encoder(model, device)
        self.index = None if index is None else open_stored(index, self.encoder.id)
        self._faults = Faults()
        self.learner = Learner(self.index, self._faults)
        self.clear_cache()
        self._state = CatalogState(self.encoder, self.index, self.always_include, progress, self._faults, self.overlay)
        self._state.replace(tools)
        if self.always_include:
            self.step(()).check_pins(max_tools)

    def __reduce__(self) -> tuple[Callable[[], "ToolRouter"], tuple[()], Lessons]:
        """A copy loads the model and opens the index for itself."""
        limits = {
            name: getattr(self, name) for name in ("max_tools", "max_tokens", "always_include", "skip_small_talk")
        }
        return partial(ToolRouter, self.tools, **limits, **self._origin), (), self.learner.lessons

    def __setstate__(self, lessons: Lessons) -> None:
        if self.index is None:
            self.learner.lessons = lessons

    @property
    def tools(self) -> list[Any]:
        snapshot = self._state.snapshot
        return [*snapshot.tools, *snapshot.builtins]

    @property
    def last_tools(self) -> list[Any]:
        """The end of `tools`, where a cache marker would be, without copying a large catalog."""
        snapshot = self._state.snapshot
        return [*snapshot.tools[-1:], *snapshot.builtins]

    @property
    def catalog(self) -> IndexedCatalog:
        return self._state.snapshot.indexed.catalog

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return self.catalog.specs

    @property
    def vectors(self) -> Vectors:
        """A unit vector for each of `specs`."""
        return self.catalog.vectors

    @property
    def faults(self) -> dict[str, int]:
        """How many times routing has gone on without the `encoder`, and without the `index`."""
        return dict(self._faults.counts)

    def select(
        self,
        conversation: Any,
        *,
        allow: Allow = None,
        tool_choice: Any = None,
        tools: Iterable[Any] = (),
        max_tools: int | None = None,
    ) -> Selection:
        """The tools to bind for the model's next call.

        `allow` holds the permitted names or patterns, or is a test of a name. `tools` join the catalog for this
        call alone, in place of any of the same name.
        """
        cap = self.max_tools if max_tools is None else max_tools
        check_limit("max_tools", cap)
        options = {"allow": allow, "tool_choice": tool_choice, "tools": tools}
        return observed(lambda: self.step(conversation, **options).select(cap, self.max_tokens))

    async def aselect(self, conversation: Any, **options: Any) -> Selection:
        """`select`, off the event loop."""
        import anyio.to_thread

        return await anyio.to_thread.run_sync(partial(self.select, conversation, **options))

    def search(self, text: str, k: int = 5, *, allow: Allow = None) -> list[Hit]:
        """The `k` best tools for a text, with no regard to small talk, pins or the cap."""
        if not isinstance(text, str) or k < 0:
            raise SelectionError(f"search needs a text and a k of 0 or more, not {type(text).__name__} and {k}.")
        return self.step((), allow=allow).search(text, k)

    def explain(self, conversation: Any, tool: str, *, max_tools: int | None = None, **options: Any) -> Explanation:
        """Why `select`, given the same, does or does not bind this tool, and what to change."""
        cap = self.max_tools if max_tools is None else max_tools
        check_limit("max_tools", cap)
        return explain(self.step(conversation, **options), tool, self.overlay, cap, self.max_tokens)

    def step(
        self, conversation: Any, *, allow: Allow = None, tool_choice: Any = None, tools: Iterable[Any] = ()
    ) -> Step:
        """One call's view of the router. Integrations hold it through a `Binding`."""
        items, permissions = as_list(conversation), Permissions(allow, deny=self.overlay.hidden)
        self.learner.refresh_soon()
        view = self._state.view(list(tools), self.learner.lessons)
        permitted = permissions.mask(view.ranker.catalog.tool_names) if permissions.restricted else None
        return Step(
            view,
            parse_conversation(items),
            len(items),
            reader=Reader(view.ranker, permitted, self.encoder, self._messages, self._faults),
            cache=self._steps,
            permissions=permissions,
            tool_choice=tool_choice,
            pins=self.always_include,
            skip_small_talk=self.skip_small_talk,
        )

    def wrap(
        self,
        target: Wrapped,
        *,
        allow: Allow = None,
        recover: bool = True,
        learn: bool = False,
        tool_changes: Literal["auto", "inline", "list"] = "auto",
        shadow: bool = False,
        record: str | Path | None = None,
    ) -> Wrapped:
        """An OpenAI or Anthropic client, a LangChain model or an agent that routes, and is used as before."""
        integration = import_module(f"toolsift.integrations.{_integration_for(target)}")
        options = {"recover": recover, "learn": learn, "tool_changes": tool_changes, "shadow": shadow, "record": record}
        wrapped: Wrapped = integration.wrap(target, self, allow=allow, **options)
        return wrapped

    def add(self, tools: Tools) -> None:
        """Add one tool or several. A name that is taken is an error."""
        self._state.add(_listed(tools))

    def remove(self, names: str | Iterable[str]) -> None:
        self._state.remove(name_list(names))

    def sync(self, tools: Tools) -> None:
        """Make the catalog exactly these tools, embedding only what changed."""
        self._state.replace(_listed(tools))

    def prune(self) -> int:
        """Delete from the stored index the vectors that this catalog does not use, and count them."""
        return self._state.prune()

    def learn(self, request: Any, tool_names: str | Iterable[str], *, tools: Iterable[Any] = ()) -> None:
        """Record that a model served this request, or a conversation's last one, by calling these tools."""
        step = self.step(request, tools=tools)
        if names := [step.catalog.resolve(name, "learn") for name in name_list(tool_names)]:
            batch, reply = LessonBatch(), Message("assistant", "", tuple(names))
            batch.add_run([*step.messages, reply], step.reader, last_step_only=True)
            self.learner.add(batch)

    def learn_from(self, runs: Iterable[Any], *, tools: Iterable[Any] = ()) -> int:
        """Learn from the calls in recorded conversations, all or none. Returns how many called a known tool."""
        if isinstance(runs, str | Path | Mapping):
            raise ConversationError("learn_from takes a list of conversations. For a log file, use `toolsift learn`.")
        batch, tools, count = LessonBatch(), list(tools), 0
        for number, run in enumerate(runs):
            try:
                step = self.step(
                    run["messages"] if isinstance(run, Mapping) and "messages" in run else run, tools=tools
                )
            except ConversationError as error:
                raise ConversationError(f"Run {number}: {error}") from None
            count += batch.add_run(step.messages, step.reader)
        if count:
            self.learner.add(batch)
        return count

    def forget(self, tool_names: str | Iterable[str] | None = None) -> None:
        """Drop what was learned, of these tools or of all."""
        self.learner.forget(None if tool_names is None else name_list(tool_names))

    def clear_cache(self) -> None:
        """Drop the messages remembered from earlier calls. Selections do not change."""
        self._messages, self._steps = MessageCache(), StepCache()


def _integration_for(target: object) -> str:
    packages = {base.__module__.partition(".")[0] for base in type(target).__mro__}
    for package, integration in _INTEGRATIONS.items():
        if package in packages:
            return integration
    raise ToolsiftError(
        f"Cannot wrap a {type(target).__name__}: give an OpenAI or Anthropic client, "
        "a LangChain chat model, or an agent of pydantic-ai or the OpenAI Agents SDK."
    )


def _listed(tools: Any) -> list[Any]:
    if isinstance(tools, str | Path):
        return load_entries(tools)
    single = isinstance(tools, Mapping) or hasattr(tools, "model_dump") or not isinstance(tools, Iterable)
    return [tools] if single else list(tools)
