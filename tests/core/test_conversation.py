import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from openai.types.chat import ChatCompletionMessage

from toolsift.errors import ConversationError
from toolsift.messages.conversation import MAX_MESSAGE_CHARACTERS, Message, parse_conversation

ASK = {"role": "user", "content": "Rain?"}
CALL = {"id": "1", "type": "function", "function": {"name": "get_weather", "arguments": "{}"}}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "Wet."}
FORMATS = {
    "chat": [{"role": "system", "content": "Be brief."}, ASK, {"role": "assistant", "tool_calls": [CALL]}, RESULT],
    "sdk objects": [ASK, ChatCompletionMessage(role="assistant", tool_calls=[CALL]), RESULT],
    "responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Rain?"}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "name": "get_weather", "call_id": "1", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "Wet."},
    ],
    "anthropic": [
        ASK,
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "get_weather", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Wet."}]},
    ],
    "bedrock": [
        {"role": "user", "content": [{"text": "Rain?"}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "get_weather"}}]},
        {"role": "user", "content": [{"toolResult": {"content": [{"text": "Wet."}]}}]},
    ],
    "langchain": [
        SystemMessage("Be brief."),
        HumanMessage("Rain?"),
        AIMessage("", tool_calls=[{"name": "get_weather", "args": {}, "id": "1"}]),
        ToolMessage("Wet.", tool_call_id="1"),
    ],
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_read_alike(name):
    messages = [message[:3] for message in parse_conversation(FORMATS[name]) if message.text or message.calls]
    assert messages[-3:] == [("user", "Rain?", ()), ("assistant", "", ("get_weather",)), ("tool", "Wet.", ())]


@pytest.mark.parametrize(
    "given",
    ["Rain?", ASK, [("human", "Rain?")], HumanMessage("Rain?"), ChatPromptTemplate(["{q}"]).invoke({"q": "Rain?"})],
)
def test_shorthands(given):
    assert parse_conversation(given) == [Message("user", "Rain?")]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"content": "hi"}, "role"),
        ({"role": "wizard", "content": "hi"}, "role"),
        ({"role": "user"}, "no content"),
        ({"role": "user", "content": 7}, "text or a list"),
        ({"role": "user", "content": [7]}, "content block"),
        ({"role": "user", "content": [{"type": "text"}]}, "without text"),
        ({"role": "assistant", "tool_calls": "x"}, "tool_calls"),
        ({"role": "user", "content": "x" * (MAX_MESSAGE_CHARACTERS + 1)}, "limit"),
        (None, "role"),
    ],
    ids=range(9),
)
def test_a_malformed_message_is_named(bad, cause):
    with pytest.raises(ConversationError, match=f"Message 1 .*{cause}"):
        parse_conversation([ASK, bad])


@pytest.mark.parametrize("bad", [None, 7, b"hi"])
def test_what_is_not_a_conversation(bad):
    with pytest.raises(ConversationError, match="string or a list"):
        parse_conversation(bad)
