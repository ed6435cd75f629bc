"""The streamed rounds of a routed call, as the chunks of one message."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from toolsift.integrations.langchain.call import ModelCall
from toolsift.integrations.langchain.messages import next_index, shifted, without_thinking
from toolsift.integrations.recovery import Gate
from toolsift.integrations.values import without

# Merging chunks joins their strings, so the rest of the metadata comes once, at the end, from the last round.
_PER_CHUNK_METADATA = ("model_provider", "output_version", "logprobs")


class ChunkStream:
    def __init__(self, call: ModelCall) -> None:
        self._call = call
        self._id: str | None = None
        self._next_index = 0

    @contextmanager
    def round(self) -> Iterator[None]:
        self._chunks: list[ChatGenerationChunk] = []
        self._gate: Gate[AIMessageChunk] = Gate(self._call.binding)
        self._edit, self._offset = self._call.editor(), self._next_index
        with self._call.attempt():
            yield
            result = generate_from_stream(iter(self._chunks))
            self._last = result.generations[0]
            self._call.take(result)

    def feed(self, chunk: ChatGenerationChunk) -> Iterator[ChatGenerationChunk]:
        self._chunks.append(chunk)
        assert isinstance(chunk.message, AIMessageChunk)
        message = self._edit(chunk.message)
        if message.content or message.tool_call_chunks or message.additional_kwargs:
            metadata = (chunk.generation_info or {}) | message.response_metadata
            kept = {key: value for key, value in metadata.items() if key in _PER_CHUNK_METADATA}
            message = message.model_copy(update={"response_metadata": kept})
            answers = without_thinking(message).content or message.tool_call_chunks
            yield from map(self._shown, self._gate.admit(message, answers=bool(answers)))

    def finish(self) -> Iterator[ChatGenerationChunk]:
        yield from map(self._shown, self._gate.release())
        metadata = self._call.metadata(self._last.message.response_metadata)
        closing = AIMessageChunk(
            content="" if isinstance(self._last.message.content, str) else [],
            id=self._message_id(),
            response_metadata=without(metadata, "logprobs"),
            usage_metadata=self._call.usage,
            chunk_position="last",
        )
        yield ChatGenerationChunk(
            message=closing, generation_info=without(self._last.generation_info or {}, "logprobs") or None
        )

    def _shown(self, message: AIMessageChunk) -> ChatGenerationChunk:
        message = shifted(message, self._offset)
        self._next_index = max(self._next_index, next_index(message))
        update = {"id": self._message_id(), "usage_metadata": None, "chunk_position": None}
        return ChatGenerationChunk(message=message.model_copy(update=update))

    def _message_id(self) -> str | None:
        """LangGraph and chat UIs tell messages apart by id, so the first one shown stays."""
        if not self._id:
            self._id = self._chunks[0].message.id
        return self._id
