import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from toolsift import ToolRouter
from toolsift.cli import SUMMARIES, main


def run(*arguments, **options):
    return CliRunner().invoke(main, arguments, **options)


def test_route_prints_tools_reasons_and_savings():
    result = run("route", "Thời tiết Huế bây giờ thế nào?")
    assert result.exit_code == 0
    assert all(part in result.stdout for part in ("get_weather", "meaning", "tokens sent"))


def test_route_json_from_standard_input(router):
    report = json.loads(run("route", "-", "--json", input="email Lan").stdout)
    selection = router.select("email Lan")
    assert (report["tools"], report["tokens_sent"]) == (selection.names, selection.tokens_sent)
    assert json.loads(run("route", "Xin chào!", "--json").stdout)["small_talk"]


def test_route_why():
    shown = run("route", "Is it raining in Hue?", "--why", "merge_pull_request").stdout
    assert all(part in shown for part in ("not bound: rank", "Outranked by", "get_weather", "Signals", "examples"))
    report = json.loads(run("route", "email Lan", "--why", "send_email", "--allow", "get_*", "--json").stdout)
    assert (report["bound"], report["cause"]) == (False, "forbidden")


def test_route_keeps_to_a_budget():
    assert 0 < json.loads(run("route", "email Lan", "--max-tokens", "300", "--json").stdout)["tokens_sent"] <= 300


@pytest.mark.parametrize("option", ["--catalog", "--always-include", "--tool-choice", "--why", "--overlay"])
def test_a_mistake_is_one_line(option):
    result = run("route", "email Lan", option, "nope")
    assert result.exit_code == 2
    assert "nope" in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_model_that_cannot_be_downloaded(tmp_path):
    env = os.environ | {"HF_HUB_OFFLINE": "1", "TOOLSIFT_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "toolsift", "route", "hi", "--model", "toolsift/absent"]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 2
    assert "Error: Cannot load or download the model 'toolsift/absent'" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("name", SUMMARIES)
def test_every_command_has_help(name):
    assert name in run("--help").stdout
    assert run(name, "--help").exit_code == 0


def test_compile_writes_a_folder_that_routes_alike(router, catalog, tmp_path):
    assert run("compile", str(tmp_path / "model")).exit_code == 0
    assert ToolRouter(catalog, model=tmp_path / "model").select("email Lan").hits == router.select("email Lan").hits
    assert "not empty" in run("compile", str(tmp_path)).stderr
