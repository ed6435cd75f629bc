"""The `toolsift` command. Each subcommand is a module, imported only when it runs."""

import importlib
import io
import sys
from typing import Any

import click

from toolsift.errors import ToolsiftError

SUMMARIES = {
    "route": "Show the tools that a request would bind.",
    "bench": "Measure recall and cost on logged runs or labelled turns.",
    "learn": "Teach a stored index from logged runs.",
    "lint": "Find tool definitions that a model will misuse.",
    "index": "Build, update or describe a stored index.",
    "compile": "Write the compiled model to a folder, to serve without a network.",
    "proxy": "Route the tools of OpenAI and Anthropic requests over HTTP.",
    "mcp": "Serve many MCP servers behind a search tool and a call tool.",
}


class Failure(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot hold Vietnamese
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except ToolsiftError as error:
            raise Failure(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="toolsift")
def main() -> None:
    """Bind only the few tools that an LLM needs for each turn."""
