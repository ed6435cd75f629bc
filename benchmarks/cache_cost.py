"""Input cost with prompt-cache discounts: routing against binding every tool.

Each conversation is replayed, with a request before every assistant message and one at its end. A request reads
from the cache its longest prefix that the conversation sent before, and writes the rest. Tokens are estimated
from bytes. Searches after a miss, and output, are not counted.
"""

from pathlib import Path

import click
import orjson

from toolsift import ToolRouter
from toolsift.evaluation.sets import load_sets
from toolsift.integrations.definitions import function_of
from toolsift.integrations.routing import Routing
from toolsift.integrations.wire.chat import ChatExchange
from toolsift.tools.spec import BYTES_PER_TOKEN

SMALLEST_CACHED = 1024


def tokens(value: object) -> int:
    return len(orjson.dumps(value)) // BYTES_PER_TOKEN if value else 0


def replay(routing: Routing, messages: list) -> list[tuple[bytes, int, int]]:
    """Each request's tools, their tokens, and its messages' tokens."""
    ends = [at for at, message in enumerate(messages) if at and message["role"] == "assistant"]
    requests = []
    for end in [*ends, len(messages)]:
        tools = ChatExchange(routing, {"messages": messages[:end]}).request().get("tools")
        requests.append((orjson.dumps(tools), tokens(tools), tokens(messages[:end])))
    return requests


def cost(requests: list[tuple[bytes, int, int]], system: int, read: float, write: float, warm: bool) -> float:
    """`warm`: other conversations keep the tools and the system prompt in the cache."""
    total, cached = 0.0, {}
    for tools, tool_tokens, message_tokens in requests:
        size = tool_tokens + system + message_tokens
        hit = cached.get(tools, tool_tokens + system if warm else 0)
        hit = hit if hit >= SMALLEST_CACHED else 0
        total += hit * read + (size - hit) * write if size >= SMALLEST_CACHED else size
        cached[tools] = size
    return total


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--conversations", default=300, show_default=True, help="The most to replay from a set.")
@click.option("--read", default=0.1, show_default=True, help="The price of a cached token, against a plain one.")
@click.option("--write", default=1.25, show_default=True, help="The price of caching a token.")
@click.option("--system", "systems", multiple=True, default=[0, 2000, 10_000], help="System prompt sizes, in tokens.")
def main(paths: tuple[Path, ...], conversations: int, read: float, write: float, systems: tuple[int, ...]) -> None:
    for found in load_sets(*paths):
        router = ToolRouter(found.tools)
        routed = [replay(Routing(router), list(turn.messages)) for turn in found.turns[:conversations]]
        everything = tokens([ChatExchange.define(function_of(spec), False) for spec in router.specs])
        unrouted = [[(b"", everything, said) for *_, said in requests] for requests in routed]
        count = sum(map(len, routed))
        print(f"\n{found.name}: {len(router.specs)} tools of {everything:,} tokens, {count:,} requests.")
        print("Mean input cost of a request, in plain tokens.\n")
        print(
            "| system prompt | routed | all tools, cache shared | all tools, cache per conversation | all, no cache |"
        )
        print("|---|---|---|---|---|")
        for system in systems:
            columns = [
                (routed, read, write, False),
                (unrouted, read, write, True),
                (unrouted, read, write, False),
                (unrouted, 1, 1, False),
            ]
            means = [sum(cost(one, system, *prices) for one in runs) / count for runs, *prices in columns]
            print(f"| {system:,} | " + " | ".join(f"{mean:,.0f}" for mean in means) + " |")


if __name__ == "__main__":
    main()
