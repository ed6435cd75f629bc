"""The streamed rounds of a routed call, as the chunks of one message."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from uuid import uuid4

from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, ToolCallChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk

from toolsift.errors import ToolsiftError
from toolsift.integrations.frameworks.langchain.call import ModelCall
from toolsift.integrations.frameworks.langchain.messages import is_answer, next_index, shifted
from toolsift.integrations.values import without
from toolsift.integrations.wire.chat_splicer import StreamedCall, StreamedChoice, after_reasoning

# Merging chunks joins their strings, so the rest of the metadata comes once, at the end, from the last round.
_PER_CHUNK_METADATA = ("model_provider", "output_version", "logprobs")


class ChunkStream:
    def __init__(self, call: ModelCall) -> None:
        self._call = call
        self._id: str | None = None
        self._next_index = 0
        self._last_held: list[ChatGenerationChunk] = []

    @contextmanager
    def round(self) -> Iterator[list[ChatGenerationChunk]]:
        """Gives what the round before still has to show. Its last calls could be judged only once it had ended."""
        earlier, self._last_held = [*self._show(self._last_held)], []
        binding = self._call.request.binding
        self._assembler = _CallAssembler({binding.aliases.outward(name) for name in self._call.request.offered})
        self._chunks: list[ChatGenerationChunk] = []
        # Reasoning waits for an answer. It would show a search, and providers reject it without the call it led to.
        self._waiting: list[AIMessageChunk] = []
        self._answering = not binding.offers_search
        self._edit, self._offset = self._call.editor(), self._next_index
        with self._call.request.attempt():
            yield earlier
            self._last_held = self._assembler.release()
            self._call.take(generate_from_stream(iter([*self._chunks, *self._last_held])))

    def feed(self, chunk: ChatGenerationChunk) -> Iterator[ChatGenerationChunk]:
        ready = self._assembler.admit(chunk)
        self._chunks += ready
        return self._show(ready)

    def finish(self) -> Iterator[ChatGenerationChunk]:
        yield from self._show(self._last_held)
        yield from map(self._renumbered, self._waiting)
        [last] = self._call.result().generations
        closing = AIMessageChunk(
            content="" if isinstance(last.message.content, str) else [],
            id=self._message_id(),
            response_metadata=without(last.message.response_metadata, "logprobs"),
            usage_metadata=self._call.usage,
            chunk_position="last",
        )
        yield ChatGenerationChunk(
            message=closing, generation_info=without(last.generation_info or {}, "logprobs") or None
        )

    def _show(self, chunks: list[ChatGenerationChunk]) -> Iterator[ChatGenerationChunk]:
        for chunk in chunks:
            assert isinstance(chunk.message, AIMessageChunk)
            message = self._edit(chunk.message)
            if message.content or message.tool_call_chunks or message.additional_kwargs:
                metadata = (chunk.generation_info or {}) | message.response_metadata
                kept = {key: value for key, value in metadata.items() if key in _PER_CHUNK_METADATA}
                self._waiting.append(message.model_copy(update={"response_metadata": kept}))
                self._answering |= is_answer(message) or bool(message.tool_call_chunks)
            while self._answering and self._waiting:
                yield self._renumbered(self._waiting.pop(0))

    def _renumbered(self, message: AIMessageChunk) -> ChatGenerationChunk:
        message = shifted(message, self._offset)
        self._next_index = max(self._next_index, next_index(message))
        extras = after_reasoning(message.additional_kwargs, [reply.additional_kwargs for reply in self._call.earlier])
        update = {"id": self._message_id(), "additional_kwargs": extras, "usage_metadata": None, "chunk_position": None}
        return ChatGenerationChunk(message=message.model_copy(update=update))

    def _message_id(self) -> str | None:
        """LangGraph and chat UIs tell messages apart by id, so the first one shown stays."""
        self._id = self._id or (self._chunks or self._last_held)[0].message.id
        return self._id


class _CallAssembler:
    """Gives each streamed call an index of its own, and its whole name in its first fragment.

    Servers give every call index 0, or none, and send names late, in pieces or repeatedly. So chunks wait until their
    calls name an offered tool and have begun their arguments, or else until the round ends.
    """

    def __init__(self, offered: Collection[str]) -> None:
        self._offered, self._choice = offered, StreamedChoice()
        self._held: list[tuple[ChatGenerationChunk, list[StreamedCall]]] = []
        self._next_place = 0

    def admit(self, chunk: ChatGenerationChunk) -> list[ChatGenerationChunk]:
        self._held.append((chunk, [*map(self._add, _fragments(chunk))]))
        settled = all(call.pieces and call.name in self._offered for call in self._choice.calls)
        return self.release() if settled else []

    def release(self) -> list[ChatGenerationChunk]:
        held, self._held = self._held, []
        return [self._tidied(chunk, calls) if calls else chunk for chunk, calls in held]

    def _add(self, fragment: ToolCallChunk) -> StreamedCall:
        delta = {**fragment, "function": {"name": fragment["name"], "arguments": fragment["args"]}}
        call = self._choice.call_for(delta)
        name = call.name
        call.add(delta)
        if call.place is not None and call.name != name:
            raise ToolsiftError(f"The stream went on with the name of a call to {name} after its arguments.")
        return call

    def _tidied(self, chunk: ChatGenerationChunk, calls: list[StreamedCall]) -> ChatGenerationChunk:
        fragments = []
        for fragment, call in zip(_fragments(chunk), calls, strict=True):
            opening = {}
            if call.place is None:
                # Its own index where that is free, since a content block of the same index may hold the call too.
                call.place = max(self._next_place, call.index or 0)
                self._next_place = call.place + 1
                opening = {"name": call.name or "unnamed", "id": call.fields.get("id") or f"call_{uuid4().hex}"}
            fragments.append(tool_call_chunk(**opening, args=fragment["args"], index=call.place))
        fields = without(dict(chunk.message), "tool_calls", "invalid_tool_calls", "tool_call_chunks")
        message = AIMessageChunk(**fields, tool_call_chunks=fragments)
        return ChatGenerationChunk(message=message, generation_info=chunk.generation_info)


def _fragments(chunk: ChatGenerationChunk) -> list[ToolCallChunk]:
    return getattr(chunk.message, "tool_call_chunks", [])
