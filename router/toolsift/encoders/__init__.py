"""Embedding models: compiled where that is possible, and as they came otherwise."""
