"""Failures that users of other tool routers reported, as behaviour."""

import unicodedata

import pytest

from spies import SpyEmbeddings
from toolsift import ToolRouter
from toolsift.catalog import parse_tool
from toolsift.text.diacritics import restore_diacritics
from toolsift.tools.wording import purpose


def chat(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def call(name):
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": name, "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Refund the invoice."}]},
    ]


def best(router, conversation, count=3):
    return router.select(conversation, max_tools=count).names


@pytest.mark.parametrize(
    "reply", ["do it", "ok", "That's right, thanks", "thanks", "ừ gửi đi", "lan@example.com", "at 9"]
)
def test_a_reply_to_a_question_keeps_the_tool(router, reply):
    assert "send_email" in best(router, chat("Email Lan the March report", "Shall I send it now?", reply), 5)


def test_a_task_outlasts_many_details(router):
    details = [
        "From?",
        "Hanoi",
        "To?",
        "Hue",
        "When?",
        "Friday",
        "How many?",
        "two",
        "Any infants?",
        "no",
        "Sure?",
        "yes",
    ]
    assert "search_flights" in router.select(chat("Find me a flight", *details)).names


@pytest.mark.parametrize("closing", ["Thanks", "Cảm ơn nhé", "great, bye!"])
def test_thanks_after_the_finished_task_is_small_talk(router, closing):
    done = [*chat("Email Lan the March report"), *call("send_email"), {"role": "assistant", "content": "Sent."}]
    assert router.select([*done, *chat(closing)]).tools == []


@pytest.mark.parametrize(
    "text", ["Hello!", "how are you today?", "chào bạn nhé", "xin chao", "haha 😂", "who made you?", " "]
)
def test_small_talk(router, text):
    assert router.select(text).small_talk


def test_a_change_of_subject_after_a_long_history(router):
    history = ["Find the e-mails from the bank", "I found three e-mails."] * 40
    assert "search_flights" in best(router, chat(*history, "Any flights to Tokyo on Monday?"))


@pytest.mark.parametrize(
    "text", ["Hi there! Is it raining in Hue?", "Chào em, ngoài Huế đang mưa không?", "thanks, weather?"]
)
def test_a_greeting_before_a_request_is_a_request(router, text):
    assert "get_weather" in best(router, text, 5)


@pytest.mark.parametrize(
    ("text", "tool"), [("hello what time is it", "get_local_time"), ("thanks. now delete it", "delete_file")]
)
def test_a_tool_that_plainly_fits_outweighs_a_pleasantry(router, text, tool):
    assert tool in router.select(text).names


def test_a_joke_is_a_task_for_a_joke_tool(catalog):
    assert "tell_joke" in best(ToolRouter([*catalog, {"name": "tell_joke"}]), "tell me a joke")


def test_near_duplicates_do_not_crowd_out_the_second_part(catalog):
    twins = [
        {"name": f"weather_{n}", "description": f"Current weather in a city, from provider {n}."} for n in range(30)
    ]
    router = ToolRouter([*twins, *catalog])
    for text in (
        "What's the current weather in Hue city, and then email Lan",
        "Xem thời tiết Huế rồi gửi email cho Lan",
    ):
        assert "send_email" in router.select(text).names


def test_a_tool_loop_embeds_nothing_and_keeps_its_list(catalog):
    spy = SpyEmbeddings()
    router, messages = ToolRouter(catalog, model=spy), chat("What's the weather in Hue?")
    first, embedded = router.select(messages), len(spy.queries)
    assert router.select([*messages, *call("get_weather"), *call("get_weather")]).names == first.names
    assert len(spy.queries) == embedded


def test_a_tool_called_from_outside_the_list_joins_it(router):
    assert "send_email" in best(router, [*chat("What's the weather in Hue?"), *call("send_email")])


def test_a_follow_up_keeps_the_list(router):
    opening = "Find me a flight to Hue"
    assert router.select(chat(opening, "Is economy fine?", "yes please")).names == router.select(opening).names


def test_content_blocks_and_no_text(router):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    assert "get_weather" in best(router, chat([image, {"type": "text", "text": "What's the weather there?"}]))
    assert router.select(chat([image])).tools
    assert "send_email" in router.select(chat("Email this to Lan", "Please attach it.", [image])).names


@pytest.mark.parametrize("place", [0, 700, 1500])
def test_a_request_is_found_anywhere_in_a_long_paste(router, place):
    lines = [
        f"2026-03-{n % 28 + 1} 10:{n % 60} INFO worker-{n % 7} finished batch {n} in {n * 3} ms" for n in range(1500)
    ]
    lines.insert(place, "By the way, find me flights from Hanoi to Tokyo.")
    assert "search_flights" in router.select("\n".join(lines)).names


def test_the_end_of_a_long_description_is_found(catalog):
    long = {"name": "acme", "description": "An enterprise platform for many needs. " * 300 + "Tunes a harpsichord."}
    assert "acme" in ToolRouter([*catalog, long]).select("tune my harpsichord").names


def test_a_named_tool_is_bound_and_names_match_whole(catalog):
    router = ToolRouter([*catalog, {"name": "zq_7"}, {"name": "zq_77"}])
    assert set(best(router, "Check the weather in Hue today with zq_77", 2)) == {"zq_77", "get_weather"}


def test_a_tool_named_in_an_answer_is_bound(catalog):
    router = ToolRouter([*catalog, {"name": "zq_7"}])
    assert "zq_7" in router.select(chat("Email Lan the report", "Shall I send it?", "thanks, zq_7")).names


@pytest.mark.parametrize("text", ["wait, is it raining in Hue?", "weather?", "à trời Huế sao rồi"])
def test_a_short_change_of_subject_in_place_of_an_answer(router, text):
    assert "get_weather" in router.select(chat("Email Lan the March report", "Shall I send it now?", text)).names


def test_a_shared_prefix_counts_for_little(catalog):
    router = ToolRouter([tool | {"name": f"acme_cloud_{tool['name']}"} for tool in catalog])
    assert "acme_cloud_get_weather" in best(router, "acme cloud, is it hot outside?")


@pytest.mark.parametrize(
    ("description", "request_"),
    [
        ("查询快递物流信息", "我的快递到哪了"),
        ("荷物の配送状況を調べる", "配送状況を教えて"),
        ("ติดตามพัสดุไปรษณีย์", "พัสดุอยู่ไหน"),
    ],
)
def test_unspaced_scripts_match_by_keyword(catalog, description, request_):
    hits = ToolRouter([*catalog, {"name": "t1", "description": description}]).search(request_, 2)  # with track_order
    assert [hit.name for hit in hits if "words" in hit.reason] == ["t1"]


def test_vietnamese_in_any_spelling(router):
    text = "Tìm chuyến bay đi Đà Nẵng ngày mai"
    assert router.select(unicodedata.normalize("NFD", text)) == router.select(text)
    assert best(router, "tim chuyen bay di Da Nang ngay mai", 1) == best(router, text, 1) == ["search_flights"]


def test_only_unaccented_vietnamese_is_respelled():
    assert restore_diacritics("thoi tiet Ha Noi hom nay, ma AB12").startswith("thời tiết Hà Nội hôm nay, m")
    for text in ("can I go to the bay", "Ha Noi to Da Nang bus", "hola como estas"):
        assert restore_diacritics(text) == text


def test_a_language_that_shares_no_word_with_the_tools(router):
    assert router.search("Wird es morgen regnen", 5)[0].name in ("get_weather", "get_forecast")


@pytest.mark.parametrize(
    "description",
    [
        "Lists plants. Do not use for violins or cellos. Use when gardening.",
        "Lists plants. NOT for violins; use when gardening.",
        "Lists plants. Don't use this tool for:\n- violins\n- cellos\nUse when gardening.",
        "Lists plants. KHÔNG dùng cho đàn violins. Dùng khi gardening.",
        "Lists plants, khong dung de mua violins. Dung khi gardening.",
    ],
)
def test_an_exclusion_does_not_attract(catalog, description):
    plants = {"name": "t1", "description": description}
    kept = purpose(parse_tool(plants))
    assert "violins" not in kept
    assert "plants" in kept
    assert "gardening" in kept
    assert "words" not in ToolRouter([plants]).search("violins")[0].reason


def test_examples_attract(catalog):
    tool = {
        "name": "t1",
        "description": "Runs procedure 9.",
        "examples": ["my cat has stopped eating", "dog is limping"],
    }
    assert "t1" in best(ToolRouter([*catalog, tool]), "con mèo nhà tôi bỏ ăn")


def test_a_need_that_is_only_implied(router):
    assert {"get_weather", "get_forecast"} & set(best(router, "Should I pack an umbrella for Hue?"))


def test_fewer_tools_when_sure(router):
    assert len(router.select("What's the weather in Hue?").names) < len(router.select("sort out the thing").names)
