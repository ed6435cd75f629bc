"""toolsift as it is installed, not as it lies in the checkout. These tests fetch packages, but never torch."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from pages import ROOT, blocks

SERVE = """
import importlib.util
from toolsift import ToolRouter
from toolsift.catalog import BUNDLED, load_catalog

def add(a: int, b: int) -> int: ...

assert not any(map(importlib.util.find_spec, ["torch", "sentence_transformers"]))
router = ToolRouter([*load_catalog(BUNDLED), add])
assert add in router.select("Hãy cộng 4 và 7 giúp tôi").tools
assert router.select("Xin chào!").tools == []
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT], check=True)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture
def git_url(tmp_path, run):
    """Of a new repository that holds the working tree, so that changes not yet committed are tested too."""
    repository = tmp_path / "toolsift.git"
    run("git", "init", "--bare", repository)
    git = ["git", "-C", ROOT, "--git-dir", repository, "--work-tree", ROOT]
    run(*git, "add", ".")
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--no-gpg-sign", "-m", "All")
    return f"git+{repository.as_uri()}"


@pytest.fixture
def python(tmp_path, run):
    """Of a new, empty environment."""
    folder = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    yield shutil.which("python", path=sysconfig.get_path("scripts", "venv", {"base": folder}))
    shutil.rmtree(folder)


@pytest.fixture
def install(python, run):
    return lambda *what: run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *what)


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_readmes_first_example_runs_once_installed(source, request, python, install, run, tmp_path):
    install("--no-deps", request.getfixturevalue(source))
    installed = Path(run(python, "-c", "import toolsift; print(toolsift.__path__[0])").strip())
    assert installed.is_relative_to(tmp_path)
    # The dependencies are lent by this environment, and come after the new one's own packages.
    (installed.parent / "lent.pth").write_text(sysconfig.get_path("purelib"))
    first = blocks(ROOT / "README.md", "python")[0]
    (tmp_path / "first.py").write_text(first.content, encoding="utf-8")
    run(python, "first.py")
    assert "get_weather" in run(Path(python).with_name("toolsift"), "route", "What's the weather in Hanoi?")


def test_the_plain_install_is_light_and_serves_by_itself(wheel, python, install, run, router, tmp_path):
    install(wheel)
    files = [file for file in (tmp_path / "venv").rglob("*") if not file.is_symlink()]
    assert sum(file.stat().st_size for file in files) < 400_000_000
    cold = {"TOOLSIFT_CACHE_DIR": str(tmp_path / "cache")}
    run(python, "-c", SERVE, **cold)
    toolsift, request = Path(python).with_name("toolsift"), "Thời tiết Hà Nội hôm nay thế nào?"
    run(toolsift, "bench", **cold)
    run(toolsift, "compile", "model", **cold)

    offline = {"TOOLSIFT_CACHE_DIR": str(tmp_path / "empty"), "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    routed = json.loads(run(toolsift, "route", request, "--model", "model", "--json", **offline))
    assert routed["hits"][0]["name"] == router.select(request).hits[0].name
    (tmp_path / "tools.yaml").write_text("- name: get_weather\n  description: Get the weather.\n")
    built = json.loads(run(toolsift, "index", "tools.index", "tools.yaml", "--model", "model", "--json", **offline))
    assert (built["embedded"], built["model"]) == (1, router.encoder.id)
