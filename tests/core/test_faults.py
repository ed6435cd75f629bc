"""Whole processes: first runs, kills, forks, full disks and no network."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolsift import ToolRouter

ROUTE = """
import sys
from toolsift import ToolRouter
from toolsift.catalog import BUNDLED
router = ToolRouter(BUNDLED)
print(router.select("Is it raining in Hue? Then email Lan.").hits)
"""
NO_NETWORK = """
import sys
def refuse(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event
sys.addaudithook(refuse)
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"


def start(code, cache=None):
    env = os.environ | ({"TOOLSIFT_CACHE_DIR": str(cache)} if cache else {})
    return subprocess.Popen([sys.executable, "-c", code], env=env, text=True, stdout=-1, stderr=-1)


def finish(process):
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    return out, err


@pytest.fixture
def expected(router):
    return f"{router.select('Is it raining in Hue? Then email Lan.').hits}\n"


def test_a_warm_process_needs_no_torch_or_network_and_agrees(expected):
    assert finish(start(NO_NETWORK + ROUTE + "assert 'torch' not in sys.modules")) == (expected, "")


def test_a_kill_while_compiling_then_two_first_runs_then_damage(expected, tmp_path):
    victim = start(ROUTE, tmp_path)
    while victim.poll() is None and not any(tmp_path.glob("models/*/graph.onnx")):
        time.sleep(0.001)
    victim.kill()
    victim.communicate()

    runs = [finish(process) for process in [start(ROUTE, tmp_path), start(ROUTE, tmp_path)]]
    assert [out for out, _ in runs] == [expected, expected]
    assert sum("compiling" in err for _, err in runs) <= 1

    [words] = tmp_path.glob("models/*/words.int8")
    with words.open("r+b") as file:
        file.seek(1_000_000)
        file.write(b"rot")
    out, err = finish(start(ROUTE, tmp_path))
    assert out == expected
    assert "compiling" in err


def test_a_full_disk_costs_only_time(expected, tmp_path):
    out, err = finish(start(FULL_DISK + ROUTE, tmp_path))
    assert out == expected
    assert "Cannot cache" in err
    assert not any(tmp_path.glob("models/*/*"))


def test_a_fork_after_loading(expected):
    fork = """
import os
router.clear_cache()
sys.stdout.flush()
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
print(router.select("Is it raining in Hue? Then email Lan.").hits)
router.add({"name": f"tool_{os.getpid()}"})
"""
    assert finish(start(ROUTE + fork))[0] == expected * 2


def test_sixteen_threads_select_as_one_does(router, catalog):
    turns = [f"{tool['description'][:50]} {n}" for n, tool in enumerate(catalog)]
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ToolRouter(catalog).select, turns * 2))
    assert [selection.hits for selection in together] == [router.select(turn).hits for turn in turns] * 2
