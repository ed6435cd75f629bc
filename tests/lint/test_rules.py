import enum
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolsift.catalog import BUNDLED, load_catalog
from toolsift.errors import CatalogError, ToolsiftError
from toolsift.lint import lint, retrieval

GOOD = "Refund a customer's payment. Use when they must get money back. Do not use for staff expenses."
GOOD_VI = "Tìm chuyến bay theo ngày và giá vé. Dùng khi khách muốn đi máy bay. KHÔNG dùng cho tàu hỏa."


def tool(name="refund_payment", description=GOOD, **properties):
    return {"name": name, "description": description, "parameters": {"type": "object", "properties": properties}}


def text(description, **rest):
    return {"type": "string", "description": description, **rest}


def codes(*tools, **options):
    return [finding.rule.code for finding in lint(tools, **options)]


def test_the_bundled_catalog_is_quiet():
    assert lint(load_catalog(BUNDLED)) == []


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ([], "getUserID github__create_issue browser_click tim_chuyen_bay xoa_don_hang create_task run_command"),
        ([], "getweather celsius_to_kelvin unstar_repo rasterize_page"),
        (["TS101"], f"uber.get_ride tìm_chuyến_bay 3d_print_model get_{'long_' * 13} 查询天气"),
        (["TS102"], "tool1 do_stuff process_data handleRequest helper run get_info search xu_ly_du_lieu"),
        (["TS103"], "weather user_profile chuyenbay translate"),
    ],
)
def test_names(expected, names):
    assert {name: codes(tool(name)) for name in names.split()} == dict.fromkeys(names.split(), expected)


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        (GOOD, []),
        (GOOD_VI, []),
        (unicodedata.normalize("NFD", GOOD_VI), []),
        ("Tim chuyen bay theo ngay va gia. Su dung khi khach hoi ve. Khong dung de dat ve.", []),
        ("Lists fares on a route. Call this if the user wants to fly. To buy, use book_flight instead.", []),
        ("", ["TS201"]),
        ("TODO", ["TS201"]),
        ("Tìm chuyến bay", ["TS202"]),
        ("This is a function that searches for the flights.", ["TS202"]),
        ("Lists the fares between two cities on a day.", ["TS203", "TS204"]),
        ("按日期查询两个城市之间的航班和票价", ["TS203", "TS204"]),
        ("Lists the fares between two cities. Do not use for trains.", ["TS203"]),
        ("Tìm chuyến bay theo ngày và giá vé. KHÔNG dùng cho tàu hỏa.", ["TS203"]),
        ("Tìm chuyến bay theo ngày mà người dùng chọn để đi.", ["TS203", "TS204"]),
        ("Lists the fares between two cities. Use when the user wants to fly.", ["TS204"]),
    ],
)
def test_descriptions(description, expected):
    assert codes(tool("search_flights", description)) == expected


@pytest.mark.parametrize(
    ("name", "schema", "expected"),
    [
        ("city", {"type": "string"}, ["TS301"]),
        ("stops", {"type": "array", "description": "Stops", "items": tool(city={})["parameters"]}, ["TS301"]),
        ("cabin", text("One of: economy, business"), ["TS302"]),
        ("cabin", text("Hạng ghế: economy hoặc business"), ["TS302"]),
        ("order", {"type": "STRING", "description": "Direction (asc or desc)"}, ["TS302"]),
        ("status", text("Only orders in this state"), ["TS302"]),
        ("cabin", text("One of: economy, business", enum=["economy", "business"]), []),
        ("owner", text("Repository owner (username or organization)"), []),
        ("city", text("A city. Example: 'London' or 'Paris'."), []),
        ("startDate", text("First day"), ["TS303"]),
        ("ngay_di", {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "Ngày đi"}, ["TS303"]),
        ("start_date", text("First day, as YYYY-MM-DD"), []),
        ("start_date", text("First day", format="date"), []),
        ("update", text("The news"), []),
        ("limit", {"type": "integer", "description": "How many"}, ["TS304"]),
        ("stars", {"type": "integer", "description": "Số sao, từ 1 đến 5"}, ["TS304"]),
        ("limit", {"type": "integer", "description": "How many", "maximum": 50}, []),
        ("action", text("What to do", enum=["create", "update", "delete"]), ["TS401"]),
        ("action", text("Create, update or delete the user"), ["TS401"]),
        ("hanh_dong", text("Thêm, sửa hoặc xóa"), ["TS401"]),
        ("mode", text("What to do", enum=["add_user", "removeUser"]), ["TS401"]),
        ("action", text("What to do", enum=["on", "off"]), []),
        ("operation", text("The sum", enum=["add", "subtract"]), []),
        ("event", text("Only these events", enum=["create", "delete"]), []),
    ],
)
def test_parameters(name, schema, expected):
    assert codes(tool(**{name: schema})) == expected


def test_a_function_with_an_enum_class():
    class Action(enum.StrEnum):
        CREATE = "create"
        DELETE = "delete"

    def manage_user(action: Action): ...

    assert codes(manage_user, select=["TS2", "TS4"]) == ["TS201", "TS401"]


def test_a_required_parameter_that_is_not_defined():
    [finding] = lint([{**tool(), "parameters": {"type": "object", "required": ["id"]}}])
    assert (finding.rule.code, finding.message) == ("TS305", "required but not defined: `id`")


@pytest.mark.parametrize(
    ("schema", "code", "cause"),
    [
        ({"properties": {"$top": {}, "filter[x]": {}, "page.size": {}}}, "TS306", "refuses `$top`, `filter[x]`"),
        ({"oneOf": [{}]}, "TS307", "`oneOf` at the top level"),
        ({"properties": {"a": {"maximum": "14"}}}, "TS307", "`maximum` is not a number at `a`"),
        ({"type": "dict"}, "TS307", "the unknown type 'dict' at the top level"),
        ({"properties": {"a": {"anyOf": [{"type": "float"}]}}}, "TS307", "the unknown type 'float' at `a`"),
        ({"properties": {"a": {"properties": {"b": {"type": "array"}}}}}, "TS307", "no `items` at `a.b`"),
        ({"properties": {"a": {"required": True}}}, "TS307", "`required` is not a list of values at `a`"),
        ({"properties": {"a": {"$ref": "#/$defs/Gone"}}}, "TS307", "leads to nothing in the tool at `a`"),
    ],
)
def test_what_providers_reject(schema, code, cause):
    [finding] = lint([{**tool(), "parameters": {"type": "object"} | schema}], select=["TS306", "TS307", "TS308"])
    assert finding.rule.code == code and finding.message.endswith(cause)


def test_a_strict_tool_must_be_closed():
    function = tool(a=text("An a"), b={"$ref": "#/properties/a", "description": "A b"}) | {"strict": True}
    [finding] = lint([{"type": "function", "function": function}])
    assert finding.rule.code == "TS308" and "additionalProperties" in finding.message and "`b`" in finding.message
    function["parameters"] |= {"additionalProperties": False, "required": ["a", "b"]}
    assert codes(function) == []


def test_one_name_twice():
    assert codes(tool(), tool()) == ["TS104"]


def test_only_tools_whose_words_are_alike_are_embedded(monkeypatch):
    embedded, router_over = [], retrieval.router_over
    monkeypatch.setattr(retrieval, "router_over", lambda specs: embedded.extend(specs) or router_over(specs))
    twins = [tool("update_user", "Update a user."), tool("update_profile", "Update a profile.")]
    assert codes(tool(), *twins, tool("delete_user", "Delete a user."), select=["TS501"]) == ["TS501"]
    assert [spec.name for spec in embedded] == ["update_user", "update_profile"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("update_user", "Update a user's information."), ("update_profile", "Update the user's profile.")),
        (("update_user", "Update a user."), ("update_profile", "Update a profile.")),
        (("update_user", "Cập nhật thông tin người dùng"), ("update_profile", "Cập nhật hồ sơ người dùng")),
        (("get_weather", "Get the weather in a city."), ("fetch_weather", "Fetch current weather for a place.")),
        (("send_email", "Send an email."), ("send_mail_v2", "Send a mail message.")),
        (("refund_payment", GOOD), ("return_money", GOOD)),
    ],
)
def test_look_alikes_must_explain_their_difference(first, second):
    [finding] = lint([tool(*first), tool("search_flights", GOOD_VI), tool(*second)], select=["TS501"])
    assert finding.tool == first[0]
    assert second[0] in finding.message
    explained = tool(first[0], f"{first[1]} For the old system, use {second[0]}.")
    assert codes(explained, tool(*second), select=["TS501"]) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("update_user", "Update a user."), ("delete_user", "Delete a user.")),
        (("save_album", "Save an album."), ("get_saved_albums", "Get the saved albums.")),
        (("floor", "Rounds a number down."), ("ceiling", "Rounds a number up.")),
        (("delete_bucket", "Delete a bucket."), ("delete_object", "Delete an object from a bucket.")),
        (("get_user", "Get a user."), ("list_users", "List the users.")),
        (("list_pods", "List the pods in a namespace."), ("list_secrets", "List the secrets in a namespace.")),
        (
            ("update_user", "Update a user's login and role. Do not use for the photo or bio."),
            ("update_profile", "Update a user's photo and bio."),
        ),
    ],
)
def test_siblings_are_not_look_alikes(first, second):
    assert codes(tool(*first), tool(*second), select=["TS501"]) == []


def test_an_example_that_finds_other_tools():
    tools = load_catalog(BUNDLED)[:30]
    tools[0]["examples"] = ["Email Lan the report", "Will it rain in Hue tomorrow?"]
    [finding] = lint(tools, select=["TS603"])
    assert finding.tool == "send_email"
    assert "Will it rain" in finding.message
    assert "get_forecast" in finding.message


def test_size_and_cost():
    costly = tool(code=text("A code", enum=[f"code-{n}" for n in range(900)]))
    assert codes(costly, *[tool(f"refund_{n}") for n in range(128)], select=["TS601", "TS602"]) == ["TS601", "TS602"]


@pytest.mark.parametrize(
    ("select", "ignore", "expected"),
    [
        (["ALL"], [], ["TS102", "TS201", "TS301"]),
        (["TS2", "undescribed-parameter"], [], ["TS201", "TS301"]),
        (["ALL"], ["ts1", "TS301"], ["TS201"]),
        (["TS201"], ["TS2"], ["TS201"]),
        (["no-description"], ["TS201"], []),
        (["ALL"], ["TS1:help*", "TS2:other"], ["TS201", "TS301"]),
    ],
)
def test_select_and_ignore(select, ignore, expected):
    assert codes(tool("helper", "", x={}), select=select, ignore=ignore) == expected


def test_an_unknown_rule_is_an_error():
    with pytest.raises(ToolsiftError, match="No rule matches 'TS9'"):
        lint([tool()], ignore=["TS9"])


KEYS = st.sampled_from(
    ["type", "properties", "items", "enum", "anyOf", "$ref", "$defs", "description", "required", "action", "date"]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 1, "string", "integer", "a or b"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1), st.text(), st.dictionaries(KEYS, st.dictionaries(KEYS, VALUES, max_size=4), max_size=3))
def test_any_tool_is_judged_or_refused(name, description, properties):
    try:
        findings = lint([{"name": name, "description": description, "parameters": {"properties": properties}}])
    except CatalogError:
        assert not name.strip()
    else:
        assert all(finding.tool == name and finding.message for finding in findings)
