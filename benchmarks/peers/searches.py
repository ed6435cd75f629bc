"""Each peer's own search over a catalog, as a function from a query to tool names, best first."""

import asyncio
import json
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

Tools = list[dict[str, Any]]
Search = Callable[[str], list[str]]

CACHE = user_cache_path("toolsift-peers")
DEPTH = 15
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
GRANITE = "ibm-granite/granite-embedding-107m-multilingual"
ON_CPU = {"device": "cpu", "model_kwargs": {"dtype": "float32"}}
POSITIONS = "embeddings.position_embeddings.weight"


def langchain(tools: Tools, model: str | None = None) -> Search:
    from langchain.agents.middleware.tool_search import BM25ToolRetriever, EmbeddingToolRetriever
    from langchain_core.tools import StructuredTool

    if model:
        from langchain_huggingface import HuggingFaceEmbeddings

        embeddings = HuggingFaceEmbeddings(model_name=model, model_kwargs=ON_CPU)
        retriever = EmbeddingToolRetriever(embeddings, k=DEPTH)
    else:
        retriever = BM25ToolRetriever(k=DEPTH)
    catalog = [
        StructuredTool(name=tool["name"], description=tool["description"], args_schema=_schema(tool)) for tool in tools
    ]
    return lambda query: [hit.tool.name for hit in retriever.retrieve(query, catalog, runtime=None)]


def ratel(tools: Tools, model: str | None = None) -> Search:
    from ratel_ai import ExecutableTool, ToolCatalog

    if model:
        folder = str(_bert_folder(model))
        pooling = "cls" if model == GRANITE else "mean"
        catalog = ToolCatalog(method="hybrid", embedding={"local": folder, "pooling": pooling})
    else:
        catalog = ToolCatalog(method="bm25")

    async def register() -> None:
        # One at a time gives the same vectors sooner: a batch is padded to its longest text.
        for tool in tools:
            name = tool["name"]
            await catalog.register(ExecutableTool(name, name, tool["description"], _schema(tool), execute=dict))

    asyncio.run(register())
    return lambda query: [hit.tool_id for hit in asyncio.run(catalog.search_async(query, DEPTH))]


def fastmcp(tools: Tools) -> Search:
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    transform = BM25SearchTransform(max_results=DEPTH)
    catalog = [Tool(name=tool["name"], description=tool["description"], parameters=_schema(tool)) for tool in tools]
    # `_search` is all that the public `search_tools` tool does between listing tools and rendering them.
    return lambda query: [tool.name for tool in asyncio.run(transform._search(catalog, query))]


def cosine(tools: Tools, model: str) -> Search:
    """What most people write first: sentence-transformers and a dot product."""
    encoder = _sentence_transformer(model)
    texts = [f"{tool['name']}: {tool['description']}" for tool in tools]
    vectors = encoder.encode(texts, normalize_embeddings=True)

    def search(query: str) -> list[str]:
        scores = vectors @ encoder.encode(query, normalize_embeddings=True)
        return [tools[row]["name"] for row in (-scores).argsort(kind="stable")[:DEPTH]]

    return search


def _bert_folder(model: str) -> Path:
    """ratel runs every model as BERT. XLM-RoBERTa counts positions from 2, so it needs them shifted."""
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file, save_file

    source = Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((source / "config.json").read_text())
    if config["model_type"] != "xlm-roberta":
        return source
    folder = CACHE / model
    if not (folder / "config.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        weights = load_file(source / "model.safetensors")
        weights[POSITIONS] = weights[POSITIONS][2:].clone()
        save_file(weights, folder / "model.safetensors")
        shutil.copyfile(source / "tokenizer.json", folder / "tokenizer.json")
        config |= {"model_type": "bert", "max_position_embeddings": len(weights[POSITIONS])}
        (folder / "config.json").write_text(json.dumps(config))
    return folder


@cache
def _sentence_transformer(model: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model, **ON_CPU)


def _schema(tool: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": {}} | (tool.get("parameters") or {})
