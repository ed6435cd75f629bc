import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense

from toolsift import ToolRouter
from toolsift.encoders.compiled import CompiledEncoder
from toolsift.encoders.loading import load_encoder
from toolsift.encoders.sentence import SentenceEncoder
from toolsift.errors import ModelError

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "Is it raining?",
    "Huỷ đơn hàng 1234 giúp tôi",
    "我的快递到哪了",
    "create pull request: title base head",
    "word " * 900,
]


@pytest.mark.parametrize("name", [None, ENGLISH])
def test_compiled_vectors_are_those_of_sentence_transformers(name):
    compiled, reference = load_encoder(name), SentenceEncoder(name)
    assert isinstance(compiled, CompiledEncoder)
    assert compiled.id == reference.id
    expected = reference.model.encode(TEXTS, normalize_embeddings=True)
    assert np.vecdot(compiled.embed_documents(TEXTS), expected).min() > 0.97
    clauses = ["book a flight to Hue", "then email the invoice"]
    found, expected = compiled.embed_query(clauses), reference.embed_query(clauses)
    assert found[0] @ expected[0] > 0.97
    assert (found[1:] @ expected[1:].T).argmax(axis=1).tolist() == [0, 1]


def test_a_vector_does_not_depend_on_its_batch_or_on_threads():
    encoder = load_encoder()
    assert (encoder.embed_documents(TEXTS) == [encoder.embed_query([text])[0] for text in TEXTS]).all()


def test_another_model_routes_and_knows_small_talk(catalog, tmp_path):
    model = SentenceTransformer(ENGLISH, device="cpu")
    model.save(str(tmp_path / "saved"))
    for given in (ENGLISH, model, tmp_path / "saved"):
        router = ToolRouter(catalog, model=given)
        assert "get_weather" in router.select("Is it raining in Hue?", max_tools=3).names
        assert router.select("Hello, how are you?").tools == []


def test_a_model_that_cannot_be_compiled_runs_as_it_is(catalog):
    model = SentenceTransformer(ENGLISH, device="cpu")
    model.append(Dense(384, 384, init_weight=torch.eye(384), bias=False))
    router = ToolRouter(catalog[:30], model=model)
    assert isinstance(router.encoder, SentenceEncoder)
    assert "send_email" in router.select("Write an email to Lan", max_tools=3).names


def test_what_is_not_a_model_is_named(tmp_path):
    with pytest.raises(ModelError, match="model=7"):
        ToolRouter(model=7)
    with pytest.raises(ModelError, match=tmp_path.name):
        ToolRouter(model=tmp_path)
