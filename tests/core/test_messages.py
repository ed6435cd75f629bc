"""Messages as people and their clients send them."""

import json
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolsift.messages.conversation import Message, parse_conversation
from toolsift.messages.features import read
from toolsift.messages.request import Parts, split_request
from toolsift.messages.smalltalk import is_small_talk
from toolsift.text.diacritics import expand_abbreviations, restore_diacritics

WRAPPERS = {
    "unknown tag": "<zq-facts>\nPlants are watered on Mondays.\nThe lift is inspected yearly.\n</zq-facts>\n\n{}",
    "passages": "Sources:\n[1] Bicycles are stored in the basement.\n[2] Rent is due monthly.\n\nQuestion: {}",
    "signature": "{}\n\n--\nFacilities Director | Example Works\nTel: +44 20 0000 0000\nSent from my phone",
    "quoted mail": "{}\n\nOn Fri, 6 Feb 2026, <b@example.com> wrote:\n> Your invoice is ready.\n> Pay it online.",
    "instructions": "You are a courteous concierge. Keep replies brief.\n\nUser: {}\n\nDo not use markdown.",
    "customer notes": "Hồ sơ khách: hạng Bạc, đã mua 2 lần, hay nhận hàng buổi tối.\nKhách nhắn: {}",
}
REQUESTS = ["Find me a flight to Osaka on Friday", "mai Huế có mưa không em"]


def chat(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def needs_no_tool(router, conversation):
    messages = conversation if isinstance(conversation[0], Message) else parse_conversation(conversation)
    parts = split_request(messages[-1].text)
    return is_small_talk(messages, parts, read(parts.request or ".", router.encoder).intent, 0.0)


@pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("request_", REQUESTS)
def test_the_request_is_found_inside_context(wrapper, request_):
    parts = split_request(wrapper.format(request_))
    assert parts.request.removeprefix("User: ") == request_  # a doubtful label may stay
    assert parts.context


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("padding", [1, 2000])
@pytest.mark.parametrize("request_", REQUESTS)
def test_a_request_in_json_comes_back_unescaped(request_, padding, indent):
    envelope = {"channel": "web", "policy": "Returns take a week. " * padding, "text": request_, "locale": "en-GB"}
    assert request_ in split_request(json.dumps(envelope, indent=indent)).request.splitlines()


@pytest.mark.parametrize(
    "text",
    [
        "Email Lan: the meeting moved to 3",
        "Hi,\n\nMy card was stolen last night.\n\nThanks",
        "Three things:\n1. Book a table for two\n2. Check the weather in Hue\n3. Text Minh that I'm late",
        "We move in May and nothing is arranged.\n\nFind three movers nearby. Then put the visits in my calendar.",
        "shop ơi\nđơn hôm kia chưa tới\nkiểm tra giúp mình với",
    ],
)
def test_a_message_that_is_all_request_comes_back_whole(text):
    assert split_request(text) == Parts(text, "")


def test_a_request_is_found_in_the_middle_of_a_long_paste():
    lines = [f"2026-03-01 10:{n % 60} INFO worker-{n % 7} finished batch {n}" for n in range(20_000)]
    lines.insert(9000, REQUESTS[0])
    assert split_request("\n".join(lines)).request == REQUESTS[0]


@given(st.lists(st.sampled_from([*'<>/{}[]":,.\\ \n\r\ud800é?', "<a>", "</a>", '"k": ', "```", "\\u00e9", "hi"])))
def test_any_markup_is_split_without_losing_a_word(pieces):
    text = " ".join(pieces)
    assert "".join(split_request(text)).count("hi") == text.count("hi")


@pytest.mark.parametrize(
    "text",
    [
        "Do PROJ-123",
        "I just got paged, handle it",
        "Chat with an Agent",
        "có ship chứ",
        "e muon vay 30tr",
        "mat the roi ạ",
    ],
)
def test_a_terse_task_gets_tools(router, text):
    assert not needs_no_tool(router, text)


@pytest.mark.parametrize("answer", ["👍", "thanks", "vâng cảm ơn em"])
@pytest.mark.parametrize(
    "reply",
    [
        "Shall I cancel order 123?",
        "Should I cancel it? Is there anything else?",
        "I can cancel it as soon as you agree.",
        "I’ll cancel it on your word.",
        "Em sẽ hủy đơn ngay khi anh đồng ý nhé.",
    ],
)
def test_a_pleasantry_may_be_consent(router, reply, answer):
    assert not needs_no_tool(router, chat("I no longer want order 123", reply, answer))


@pytest.mark.parametrize(
    "reply", ["Cancelled. Anything else?", "Done! Let me know if you need anything else.", "Đã hủy ạ."]
)
def test_a_courtesy_leaves_nothing_pending(router, reply):
    assert needs_no_tool(router, chat("Cancel order 123", reply, "thank you"))


@pytest.mark.parametrize(
    ("earlier", "text", "expected"),
    [
        ([], "ok", True),
        ([Message("system", "Back up the database.")], "ok", False),
        ([Message("system", "Back up the database.")], "go", False),
        ([Message("system", "You are a helpful assistant.")], "hello", True),
        ([Message("user", "Cancel order 123")], "thanks", False),
        ([Message("user", "Cancel order 123"), Message("assistant", "", ("get_order",))], "thanks", False),
        ([], "hi look at the attached image. ", False),
    ],
)
def test_what_came_before_decides(router, earlier, text, expected):
    assert needs_no_tool(router, [*earlier, Message("user", text)]) == expected


@pytest.mark.parametrize("wrapper", ["unknown tag", "passages", "signature", "quoted mail"])
def test_a_wrapped_greeting_is_small_talk(router, wrapper):
    assert needs_no_tool(router, WRAPPERS[wrapper].format("Hello!"))


def test_context_alone_is_not_small_talk(router):
    assert not needs_no_tool(router, "<alert>\n2026-03-01 10:02 ERROR disk is full on db-2\n</alert>")


def test_a_tool_that_plainly_fits_gives_a_greeting_a_use(router):
    intent = read("good night", router.encoder).intent
    decide = partial(is_small_talk, [Message("user", "good night")], Parts("good night", ""), intent)
    assert decide(0.1)
    assert not decide(0.5)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("cho tôi xem don hang", "cho tôi xem đơn hàng"),
        ("kiem tra tai khoan giup em ạ", "kiểm tra tài khoản giúp em ạ"),
    ],
)
def test_diacritics_are_restored_word_by_word(typed, meant):
    assert restore_diacritics(typed) == meant


@pytest.mark.parametrize(
    "text",
    [
        "Cho tôi xem tin nhắn của ban quản lý",
        "Anh muốn mua hai cân cam",
        "Book a café in Hà Nội at ten",
        "¿dónde está mi pedido?",
    ],
)
def test_correct_text_stays(text):
    assert restore_diacritics(text) == text


def test_abbreviations_are_expanded_only_in_vietnamese():
    assert expand_abbreviations("cho xin stk, ck dc ko?") == "cho xin số tài khoản, chuyển khoản được không?"
    for text in ("r u going to dc", "chuyển 50 k cho mã sp-12", "gửi thư tới e@fb.com giúp tôi"):
        assert expand_abbreviations(text) == text
