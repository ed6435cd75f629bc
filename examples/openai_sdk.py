"""Route the tools of an OpenAI client. Needs the openai extra and OPENAI_API_KEY."""

from openai import OpenAI

from toolsift import ToolRouter
from toolsift.catalog import BUNDLED

client = ToolRouter(BUNDLED).wrap(OpenAI())

# Chat Completions: a few of the catalog's tools are sent, and you run the calls as before.
messages = [{"role": "user", "content": "What's the weather in Hanoi?"}]
reply = client.chat.completions.create(model="gpt-6.1-terra", messages=messages).choices[0].message
while reply.tool_calls:
    messages.append(reply)
    for call in reply.tool_calls:
        print(call.function.name, call.function.arguments)
        messages.append({"role": "tool", "tool_call_id": call.id, "content": "31 °C and sunny"})
    reply = client.chat.completions.create(model="gpt-6.1-terra", messages=messages).choices[0].message
print(reply.content)

# Responses, streamed: small talk is sent with no tools.
with client.responses.stream(model="gpt-6.1-terra", input="Xin chào!") as stream:
    print(stream.get_final_response().output_text)
