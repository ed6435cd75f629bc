"""Route the tools of an OpenAI Agents SDK agent. Needs the openai-agents extra and OPENAI_API_KEY."""

from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool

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


model = OpenAIProvider().get_model("gpt-6.1-terra")
tools = [function_tool(tool) for tool in (get_weather, convert_currency, track_order)]
agent = ToolRouter(max_tools=2).wrap(Agent("assistant", model=model, tools=tools))

result = Runner.run_sync(agent, "What's the weather in Hanoi?", run_config=RunConfig(tracing_disabled=True))
print(result.final_output)
