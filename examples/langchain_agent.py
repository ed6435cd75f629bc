"""Route the tools of a LangChain agent. Needs the langchain extra, langchain-openai and OPENAI_API_KEY."""

from langchain.agents import create_agent

from toolsift import ToolRouterMiddleware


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
agent = create_agent("openai:gpt-6.1-terra", tools, middleware=[ToolRouterMiddleware(max_tools=2)])

for message in agent.invoke({"messages": "What's the weather in Hanoi?"})["messages"]:
    message.pretty_print()
