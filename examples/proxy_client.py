"""Start `toolsift proxy`, and use it by changing a client's base URL. Needs the proxy and openai extras."""

import os
import subprocess

from openai import OpenAI

from toolsift.catalog import BUNDLED

upstream = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
command = ["toolsift", "proxy", "--upstream", upstream, "--port", "0", "--catalog", str(BUNDLED)]

with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as proxy:
    try:
        address = next(line for line in proxy.stderr if line.startswith("Listening")).split()[2]
        client = OpenAI(base_url=f"{address}/v1")  # a client in any language needs only this
        response = client.responses.create(model="gpt-6.1-terra", input="What's the weather in Hanoi?")
        print([item.name for item in response.output if item.type == "function_call"])
    finally:
        proxy.terminate()
