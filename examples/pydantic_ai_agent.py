"""Route the tools of a pydantic-ai agent. Needs the pydantic-ai and openai extras, and OPENAI_API_KEY."""

from pydantic_ai import Agent

from toolsift import ToolRouter


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"31 °C and sunny in {city}"


def convert_currency(amount: float, source: str, target: str) -> str:
    """Convert money from one currency to another."""
    return f"{amount} {source} is {amount * 25_000} {target}"


def track_order(order_id: str) -> str:
    """Tra cứu đơn hàng đang ở đâu."""
    return f"{order_id}: đang giao"


tools = [get_weather, convert_currency, track_order]
agent = ToolRouter(max_tools=2).wrap(Agent("openai:gpt-6.1-terra", tools=tools))

print(agent.run_sync("What's the weather in Hanoi?").output)
