"""Embedding models: compiled where that is possible, and as they came otherwise."""

import os

# ONNX Runtime reads this as it is imported. Otherwise it starts an uploader, whose thread also hangs forked workers.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"
