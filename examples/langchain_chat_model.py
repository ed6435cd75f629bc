"""Route a LangChain chat model's tools. Needs langchain-openai and OPENAI_API_KEY."""

from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

from toolsift import ToolRouter
from toolsift.catalog import BUNDLED

llm = ToolRouter(BUNDLED).wrap(ChatOpenAI(model="gpt-6.1-terra"))

messages = [HumanMessage("What's the weather in Hanoi?")]
while (reply := llm.invoke(messages)).tool_calls:
    messages.append(reply)
    for call in reply.tool_calls:
        print(f"The model calls {call['name']} with {call['args']}")
        messages.append(ToolMessage("31 °C, sunny", tool_call_id=call["id"]))
print(reply.text)
