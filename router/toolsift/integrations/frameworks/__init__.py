"""LangChain, pydantic-ai and the OpenAI Agents SDK."""
