import orjson
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from toolsift.catalog.collapse import collapse

NAMES = st.sampled_from("ab")
REFS = st.builds(lambda name: {"$ref": f"#/$defs/{name}"}, NAMES)
LEAVES = st.sampled_from(
    [True, False, {}, {"type": "string"}, {"type": ["integer", "null"], "minimum": 1}, {"enum": ["x", 0]}]
)
VALUES = st.recursive(
    st.sampled_from(["x", "y", 0, 1, None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner),
    max_leaves=5,
)


def compound(inner):
    """A `$ref` stands only where the value gets smaller, or validating would never end."""
    member = inner | REFS
    keywords = {
        "type": st.sampled_from(["object", "array"]),
        "description": st.just("Says what it is. " * 20),
        "required": st.lists(NAMES, max_size=1),
        **dict.fromkeys(["properties", "patternProperties"], st.dictionaries(NAMES, member)),
        **dict.fromkeys(["items", "additionalProperties", "unevaluatedProperties"], member),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], st.lists(inner, min_size=1, max_size=2)),
        **dict.fromkeys(["not", "if", "then"], inner),
    }
    chosen = st.lists(st.sampled_from(list(keywords)), min_size=1, max_size=3)
    return chosen.flatmap(lambda keys: st.fixed_dictionaries({key: keywords[key] for key in keys}))


SCHEMAS = st.recursive(LEAVES, compound, max_leaves=6)


@settings(max_examples=150)
@given(st.lists(SCHEMAS, min_size=3, max_size=3), st.lists(VALUES, min_size=25, max_size=25), st.integers(400, 1500))
def test_a_collapsed_schema_fits_and_accepts_every_valid_argument(schemas, values, budget):
    first, a, b = schemas
    properties = {"first": first, "a": {"$ref": "#/$defs/a"}, "b": {"allOf": [{"$ref": "#/$defs/b"}, first]}}
    schema = {"type": "object", "properties": properties, "required": [], "$defs": {"a": a, "b": b}}
    collapsed = collapse(schema, budget)
    assert len(orjson.dumps(collapsed)) <= budget and list(collapsed["properties"]) == list(properties)
    whole, outline = Draft202012Validator(schema), Draft202012Validator(collapsed)
    for arguments in ({name: value} for name in properties for value in values):
        assert outline.is_valid(arguments) or not whole.is_valid(arguments)
