"""LangChain: `model.py` wraps a chat model, and `agent.py` is the middleware."""
