"""Embedding models: compiled where that is possible, and as they came otherwise."""

import os

# ONNX Runtime and Hugging Face's client read these as they are imported, and report usage unless told not to.
# ONNX Runtime's uploader thread also keeps forked workers from exiting.
for _variable in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ[_variable] = os.environ.get(_variable) or "1"
