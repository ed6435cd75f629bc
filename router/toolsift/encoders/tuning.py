"""The default model: a public encoder, and the adapter that fits it to tool requests."""

from pathlib import Path

BASE_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
ADAPTER = Path(__file__).parent.parent / "data" / "adapter.safetensors"
