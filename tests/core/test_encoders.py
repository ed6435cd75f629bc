import json
import os
import shutil
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
import transformers
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_openai import OpenAIEmbeddings
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense

from toolsift import ToolRouter
from toolsift.encoders import loading
from toolsift.encoders.compiled import CompiledEncoder, save_compiled
from toolsift.encoders.download import model_folder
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


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty one, so that every model is compiled by the code under test."""
    monkeypatch.setenv("TOOLSIFT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "toolsift.encoders.sentence", None)


@pytest.fixture
def english(tmp_path):
    """A copy of the model's files, to change."""
    return shutil.copytree(model_folder(ENGLISH), tmp_path / "english")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "first_id"),
    [
        (None, "toolsift-default@f538a892f4bfd247"),
        (ENGLISH, "sentence-transformers@989e0beca090b6c0"),
        ("all-MiniLM-L6-v2", "sentence-transformers@989e0beca090b6c0"),
    ],
)
def test_compiled_vectors_are_those_of_sentence_transformers(name, first_id, no_extra):
    compiled, reference = load_encoder(name), SentenceEncoder(name)
    assert isinstance(compiled, CompiledEncoder)
    assert compiled.id == reference.id == first_id  # which indexes stored by 0.1.0 hold
    expected = reference.model.encode(TEXTS, normalize_embeddings=True)
    assert np.vecdot(compiled.embed_documents(TEXTS), expected).min() > 0.97
    clauses = ["book a flight to Hue", "then email the invoice"]
    found, expected = compiled.embed_query(clauses), reference.embed_query(clauses)
    assert found[0] @ expected[0] > 0.97
    assert (found[1:] @ expected[1:].T).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_bare_transformer_saved_with_a_head_compiles(kind, dtype, tmp_path, no_extra):
    torch.manual_seed(0)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(model_folder(ENGLISH), model_max_length=100)
    sizes = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": len(tokenizer)}
    config = transformers.AutoConfig.for_model(kind, pad_token_id=0, **sizes)
    transformers.AutoModelForMultipleChoice.from_config(config).to(dtype).save_pretrained(tmp_path / kind)
    tokenizer.save_pretrained(tmp_path / kind)
    compiled, reference = load_encoder(tmp_path / kind), SentenceEncoder(str(tmp_path / kind))
    assert compiled.id == reference.id
    assert np.vecdot(compiled.embed_documents(TEXTS), reference.embed_documents(TEXTS)).min() > 0.999


def test_prompts_are_read_from_the_files(english, no_extra):
    edit(english / "config_sentence_transformers.json", prompts={"query": "question: ", "document": "tool: "})
    compiled, reference = load_encoder(english), SentenceEncoder(str(english))
    assert compiled.id == reference.id
    assert np.vecdot(compiled.embed_documents(["rain"]), reference.embed_documents(["rain"])) > 0.97
    assert np.vecdot(compiled.embed_query(["rain"]), reference.embed_query(["rain"])) > 0.97


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("config.json", {"model_type": "mpnet"}),
        ("config.json", {"position_embedding_type": "relative_key"}),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}),
        ("1_Pooling/config.json", {"include_prompt": False}),
        ("sentence_bert_config.json", {"do_lower_case": True}),
        ("config_sentence_transformers.json", {"truncate_dim": 64}),
    ],
)
def test_a_model_that_is_not_plain_asks_for_the_extra(english, file, changes, no_extra):
    edit(english / file, **changes)
    with pytest.raises(ModelError, match=r'pip install ".\[sentence-transformers\]"'):
        load_encoder(english)


def test_a_model_without_safetensors_compiles_through_the_extra(english):
    torch.save(load_file(english / "model.safetensors"), english / "pytorch_model.bin")
    (english / "model.safetensors").unlink()
    assert load_encoder(english).manifest.id == load_encoder(ENGLISH).id


def test_a_model_that_int8_would_spoil_keeps_its_precision(english, no_extra):
    weights = load_file(english / "model.safetensors")
    weights["encoder.layer.5.output.dense.weight"][:, 0] = 1000  # an outlier sets its row's scale
    weights["encoder.layer.4.output.dense.weight"][:, 0] = 1000
    save_file({name: weight.clone() for name, weight in weights.items()}, english / "spoilt.safetensors")
    (english / "spoilt.safetensors").replace(english / "model.safetensors")
    found, expected = load_encoder(english).embed_documents(TEXTS), SentenceEncoder(str(english)).embed_documents(TEXTS)
    assert np.vecdot(found, expected).min() > 0.99


@pytest.mark.parametrize("file", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_damaged_file_is_a_clear_error(english, file):
    os.truncate(english / file, 100)
    with pytest.raises(ModelError, match=r"Cannot load.*english"):
        load_encoder(english)


def test_a_compiled_folder_has_the_layout_of_the_first_release(tmp_path):
    encoder = load_encoder(ENGLISH)
    save_compiled(encoder.manifest, encoder.files, tmp_path / "model")
    assert json.loads((tmp_path / "model" / "toolsift-model.json").read_text()).keys() == {
        *("format", "id", "tuned", "pooling", "width", "query_prompt", "document_prompt", "checksums")
    }
    assert encoder.files.keys() == {"graph.onnx", "tokenizer.json", "words.int8", "scales.f32", "positions.f32"}
    assert (load_encoder(tmp_path / "model").embed_documents(TEXTS) == encoder.embed_documents(TEXTS)).all()


def test_the_models_used_least_lately_make_room(cache, monkeypatch):
    monkeypatch.setattr(loading, "MAX_CACHED_BYTES", 45_000_000)
    for age, name in enumerate(["old", "recent"]):
        (cache / "models" / name).mkdir(parents=True)
        (cache / "models" / name / "words.int8").write_bytes(bytes(15_000_000))
        os.utime(cache / "models" / name, (age, age))
    load_encoder(ENGLISH)
    kept = {folder.name for folder in (cache / "models").iterdir()}
    assert len(kept) == 2 and "recent" in kept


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
    for secret in ({"api_key": "hunter2"}, "https://me:hunter2@127.0.0.1/v1"):
        with pytest.raises(ModelError, match="model=") as raised:
            ToolRouter(model=secret)
        assert "hunter2" not in str(raised.value)


def test_a_remote_models_failure_gives_no_secret_away():
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(401, explain=f"Wrong key {self.headers['Authorization']} for {self.path}")

    secret = "hunter2"
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request).start()
        url = f"http://127.0.0.1:{server.server_port}/{secret}"
        remote = OpenAIEmbeddings(base_url=url, api_key=secret, max_retries=0, check_embedding_ctx_length=False)
        with pytest.raises(ModelError, match=r"OpenAIEmbeddings failed with .*\(HTTP 401\)") as raised:
            load_encoder(remote)
    assert secret not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None


def test_a_models_url_is_in_its_id_without_its_key():
    class Endpoint(DeterministicFakeEmbedding):
        model: str = "https://me:hunter2@127.0.0.1/e5?key=hunter2"

    assert load_encoder(Endpoint(size=8)).id.startswith("https://127.0.0.1/e5@8-")


@pytest.mark.parametrize("vector", [[np.nan, 0], [np.inf, 0], [1e30, 1e30], [None, 1], [1, 2, 3], [], None, "text"])
def test_what_is_not_a_finite_vector_of_the_models_width_is_refused(vector, monkeypatch):
    encoder = load_encoder(DeterministicFakeEmbedding(size=2))
    monkeypatch.setattr(DeterministicFakeEmbedding, "embed_query", lambda *_: vector)
    monkeypatch.setattr(DeterministicFakeEmbedding, "embed_documents", lambda *_: [[1, 0], vector])
    for embed in (encoder.embed_query, encoder.embed_documents):
        with pytest.raises(ModelError, match="The embedding model"):
            embed(["one", "two"])


def test_a_local_model_that_gives_nan_is_refused():
    model = SentenceTransformer(ENGLISH, device="cpu")
    model[0].auto_model.embeddings.LayerNorm.bias.data[0] = torch.nan
    for embed in (lambda: load_encoder(model), lambda: SentenceEncoder(model).embed_query(["rain"])):
        with pytest.raises(ModelError, match="not finite"):
            embed()
