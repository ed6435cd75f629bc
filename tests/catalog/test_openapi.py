import json
import re

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from toolsift.catalog import parse_tool, refs
from toolsift.catalog.load import load_catalog
from toolsift.errors import CatalogError

TEXT = {"type": "string"}


@pytest.fixture
def load(tmp_path):
    def load(paths, **rest):
        (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths, **rest}))
        return load_catalog(tmp_path / "api.json")

    return load


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def posting(schema):
    return {"/pets": {"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}}}


def holding(**properties):
    return {"type": "object", "properties": properties}


def test_an_operation_becomes_a_tool(load):
    pet = holding(id=TEXT, tag={**ref("Tag"), "description": "Its tag"}, made={**TEXT, "readOnly": True})
    operation = {
        "operationId": "pets.update",
        "summary": "Update a pet",
        "description": "Changes its tag.",
        "parameters": [
            {"$ref": "#/components/parameters/a~1b"},
            {"name": "Authorization", "in": "header", "schema": TEXT},
        ],
        "requestBody": posting(ref("Pet"))["/pets"]["post"]["requestBody"],
    }
    shared = [{"name": "id", "in": "path", "schema": TEXT}, {"name": "age", "in": "query", "required": True}]
    age = {"type": "integer", "minimum": 0, "exclusiveMinimum": True, "maximum": "50", "x-own": 1}
    components = {
        "schemas": {"Pet": {**pet, "required": ["tag", "made"]}, "Tag": {**TEXT, "nullable": True}},
        "parameters": {"a/b": {"name": "age", "in": "query", "required": "false", "schema": age}},
    }
    [tool] = load({"/pets/{id}": {"parameters": shared, "put": operation}}, components=components)
    assert (tool["name"], tool["original_name"], tool["group"]) == ("pets_update", "pets.update", "api")
    assert tool["description"] == "Update a pet\n\nChanges its tag."
    assert tool["parameters"] == {
        **holding(
            id=TEXT,
            age={"type": "integer", "exclusiveMinimum": 0, "maximum": 50},
            id_bodyField=TEXT,
            tag={"type": ["string", "null"], "description": "Its tag"},
        ),
        "required": ["id", "tag"],
    }
    assert (tool["http"]["method"], tool["http"]["path"]) == ("PUT", "/pets/{id}")
    assert tool["http"]["arguments"]["id_bodyField"] == {"in": "bodyField", "name": "id"}


def test_swagger_2(tmp_path):
    (tmp_path / "old.yaml").write_text("""
swagger: 2.0
paths:
  /pets/{id}/photo:
    post:
      parameters:
        - {name: file, in: formData, type: file, required: true, description: A photo}
        - {name: tags, in: query, type: array, items: {type: string}, collectionFormat: csv}
      responses: {200: {description: Done}}
    put:
      parameters: [{name: pets, in: body, schema: {type: array, items: {$ref: '#/definitions/Pet'}}}]
definitions: {Pet: {type: string}}
""")
    post, put = load_catalog(tmp_path / "old.yaml")
    assert (post["name"], post["description"]) == ("post_pets_id_photo", "POST /pets/{id}/photo")
    assert post["parameters"]["properties"] == {
        "file": {"type": "string", "format": "binary", "description": "A photo"},
        "tags": {"type": "array", "items": TEXT},
    }
    assert (post["http"]["mediaType"], put["http"]["mediaType"]) == ("multipart/form-data", "application/json")
    assert post["http"]["arguments"]["tags"] == {"in": "query", "name": "tags", "style": "form", "explode": False}
    assert put["parameters"]["properties"] == {"body": {"type": "array", "items": TEXT}}


def test_properties_named_like_keywords_survive(load):
    schema = holding(**dict.fromkeys(["example", "xml", "$ref", "x-id", "nullable", "properties"], TEXT))
    assert load(posting(holding(inner=schema)))[0]["parameters"]["properties"] == {"inner": schema}


def test_parameter_names_suit_every_provider_and_map_back(load):
    names = ["StartTime<", "StartTime>", "filter[x]", "$top", "top", "page.size", "ngày"]
    [tool] = load({"/a": {"get": {"parameters": [{"name": name, "in": "query"} for name in names]}}})
    keys = ["StartTime_lt", "StartTime_gt", "filter_x", "top_query", "top", "page.size", "ngay"]
    assert list(tool["parameters"]["properties"]) == keys
    assert [tool["http"]["arguments"][key]["name"] for key in keys] == names


@given(st.lists(st.text("a$[_", max_size=3) | st.text(st.characters(codec="utf-8"), min_size=62), unique=True))
def test_any_parameter_maps_back(load, names):
    get = {"parameters": [{"name": name, "in": "query", "required": True} for name in names]}
    [tool] = load({"/a": {"get": get | posting(holding(**dict.fromkeys([*names, "b"], TEXT)))["/pets"]["post"]}})
    keys, arguments = list(tool["parameters"]["properties"]), tool["http"]["arguments"]
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in keys)
    assert [arguments[key]["name"] for key in keys] == [*names, *names, "b"]
    assert tool["parameters"]["required"] == keys[: len(names)]


def test_a_form_says_how_it_is_written(load):
    array = {"type": "array", "items": TEXT}
    form = {"schema": holding(to=TEXT, tags=array, meta=holding()), "encoding": {"meta": {"style": "deepObject"}}}
    post = {
        "parameters": [{"name": "ids", "in": "query", "explode": False, "schema": array}],
        "requestBody": {"content": {"text/xml": {}, "application/x-www-form-urlencoded": form}},
    }
    assert load({"/a": {"post": post}})[0]["http"] == {
        "method": "POST",
        "path": "/a",
        "mediaType": "application/x-www-form-urlencoded",
        "arguments": {
            "ids": {"in": "query", "name": "ids", "style": "form", "explode": False},
            "to": {"in": "bodyField", "name": "to"},
            "tags": {"in": "bodyField", "name": "tags", "style": "form", "explode": True},
            "meta": {"in": "bodyField", "name": "meta", "style": "deepObject", "explode": False},
        },
    }


def test_openapi_3_2_methods(load):
    tools = load({"/a": {"query": {}, "additionalOperations": {"COPY": {}}}}, openapi="3.2.0")
    assert [(tool["name"], tool["http"]["method"]) for tool in tools] == [("query_a", "QUERY"), ("copy_a", "COPY")]


def test_read_only_is_seen_through_refs_but_never_hides_a_parameter(load):
    owner = {"allOf": [holding(id={"allOf": [ref("Id")]}, name=TEXT), {"required": ["id", "name"]}]}
    paths = posting(holding(id=ref("Id"), owner=owner) | {"required": ["id"]})
    paths["/pets"]["parameters"] = [{"name": "after", "in": "query", "schema": ref("Id")}]
    [tool] = load(paths, components={"schemas": {"Id": TEXT | {"readOnly": True}}})
    owner = {"allOf": [holding(name=TEXT), {"required": ["name"]}]}
    assert tool["parameters"] == holding(after=TEXT, owner=owner) | {"required": []}


def test_what_providers_refuse_is_respelled(load):
    fields = {"a": {"type": "array"}, "b": {"type": "int", "enum": []}, "c": {"type": "Array", "items": [TEXT]}}
    assert load(posting(holding(**fields)))[0]["parameters"]["properties"] == {
        "a": {"type": "array", "items": {}},
        "b": {},
        "c": {"type": "array", "prefixItems": [TEXT], "items": {}},
    }


def test_a_huge_body_keeps_its_top_levels_and_what_is_required(load):
    def described(text):
        return TEXT | {"description": f"{text} is what this field holds. " + "More on that. " * 40}

    schemas = {f"S{n}": holding(**{f"f{at}": ref(f"S{(n + 1) % 9}") for at in range(12)}) for n in range(9)}
    container = holding(name=described("A name"), image=described("An image")) | {"required": ["name"]}
    spec = holding(extras=ref("S0"), containers={"type": "array", "items": container}) | {"required": ["containers"]}
    pod = holding(kind=described("A kind"), spec=spec, more=holding(**{f"p{n}": described(n) for n in range(60)}))
    [tool] = load(posting(pod), components={"schemas": schemas})
    assert 1400 < parse_tool(tool).tokens <= 1500 and "$ref" not in json.dumps(tool)
    top = tool["parameters"]["properties"]
    assert top["kind"]["description"].startswith("A kind is what") and len(top["more"]["properties"]) == 60
    shown = top["spec"]["properties"]["containers"]["items"]
    assert (list(shown["properties"]), shown["required"]) == (["name", "image"], ["name"])


def test_repeated_ids_are_all_kept(load):
    tools = load({"/a": {"get": {"operationId": "list"}}, "/b": {"get": {"operationId": "list"}}})
    assert [tool["name"] for tool in tools] == ["list_GET_a", "list_GET_b"]
    assert [tool["original_name"] for tool in tools] == ["list", "list"]


def test_a_recursive_schema_loses_nothing(load):
    node = holding(label=TEXT, children={"type": "array", "items": ref("Node")})
    [tool] = load(posting(ref("Node")), components={"schemas": {"Node": node}})
    validator = jsonschema.Draft202012Validator(tool["parameters"])
    assert validator.is_valid({"children": [{"children": [{"label": "leaf"}]}]})
    assert not validator.is_valid({"children": [{"children": [{"label": 3}]}]})


def test_refs_that_double_at_each_step_stay_small(load):
    schemas = {f"S{n}": holding(a=ref(f"S{n + 1}"), b=ref(f"S{n + 1}")) for n in range(1500)}
    [tool] = load(posting(ref("S0")), components={"schemas": {**schemas, "S1500": TEXT}})
    assert len(json.dumps(tool)) < 2 * len(json.dumps(schemas))


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(st.integers(0, 4), max_size=3), min_size=5, max_size=5), st.data())
def test_any_graph_of_refs_accepts_what_the_description_does(load, edges, data):
    schemas = {
        f"S{n}": holding(**{f"p{at}": ref(f"S{to}") for at, to in enumerate(targets)}) if targets else TEXT
        for n, targets in enumerate(edges)
    }
    [tool] = load(posting(holding(root=ref("S0"))), components={"schemas": schemas})
    keys = st.sampled_from(["p0", "p1", "p2"])
    value = data.draw(st.recursive(st.sampled_from(["text", 1]), lambda inner: st.dictionaries(keys, inner)))
    original = jsonschema.Draft202012Validator({**ref("S0"), "components": {"schemas": schemas}})
    loaded = jsonschema.Draft202012Validator(tool["parameters"])
    assert loaded.is_valid({"root": value}) == original.is_valid(value)


def test_refs_into_nearby_files(load, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/pet.yaml").write_text("Pet: {properties: {a: {$ref: '#/A'}}}\nA: {$ref: b.json}")
    (tmp_path / "parts/b.json").write_text(json.dumps(TEXT))
    tools = load(posting({"$ref": "./parts/pet.yaml#/Pet"}))
    assert tools[0]["parameters"]["properties"] == {"a": TEXT}
    assert load_catalog(tmp_path) == tools


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"$ref": "https://example.invalid/pet.json"}, "remote, and nothing is fetched"),
        ({"$ref": "../outside.json"}, "not a JSON or YAML file within"),
        (ref("Missing"), "points at nothing"),
        (ref("A"), "leads only back to itself"),
        (holding(pet=ref("A")), "leads only back to itself"),
        ({"properties": ["a"]}, "properties must be an object"),
        (json.loads('{"items":' * 400 + "{}" + "}" * 400), "deep"),
    ],
)
def test_a_broken_schema_names_its_operation(load, schema, message):
    with pytest.raises(CatalogError, match=f"api.json, POST /pets: .*{message}"):
        load(posting(schema), components={"schemas": {"A": ref("B"), "B": ref("A")}})


def test_a_broken_parameter_names_its_operation(load):
    with pytest.raises(CatalogError, match=r"GET /a: parameter\.name: Field required"):
        load({"/a": {"get": {"parameters": [{"in": "query"}]}}})


def test_expansion_has_a_limit(load, monkeypatch):
    monkeypatch.setattr(refs, "MAX_EXPANDED_BYTES", 2**20)
    paths = {f"/{n}": posting(ref("Big"))["/pets"] for n in range(20)}
    with pytest.raises(CatalogError, match="expand past the limit of 1 MB"):
        load(paths, components={"schemas": {"Big": {"description": "x" * 100_000}}})
