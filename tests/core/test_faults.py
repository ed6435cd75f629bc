"""Whole processes: first runs, kills, forks, full disks and no network."""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolsift import ToolRouter
from toolsift.runtime.cores import usable_cores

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
NO_SETTINGS = {name: value for name, value in os.environ.items() if not name.endswith("_DISABLE_TELEMETRY")}


def start(code, cache=None):
    env = NO_SETTINGS | ({"TOOLSIFT_CACHE_DIR": str(cache)} if cache else {})
    return subprocess.Popen([sys.executable, "-c", code], env=env, text=True, stdout=-1, stderr=-1)


def finish(process):
    out, err = process.communicate(timeout=180)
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


def test_preloaded_gunicorn_workers_serve_and_exit_by_themselves(expected, tmp_path):
    app = """
def app(environ, respond):
    respond("200 OK", [])
    router.clear_cache()
    return [f"{router.select('Is it raining in Hue? Then email Lan.').hits}\\n".encode()]
"""
    (tmp_path / "shop.py").write_text(ROUTE + app)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--max-requests", "2", "--no-control-socket", "--bind", f"fd://{listener.fileno()}"]
        command = [sys.executable, "-m", "gunicorn", *options, "--pythonpath", tmp_path, "shop:app"]
        server = subprocess.Popen(command, env=NO_SETTINGS, pass_fds=[listener.fileno()], text=True, stderr=-1)
        try:
            for _ in range(5):
                with urllib.request.urlopen(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=120) as reply:
                    assert reply.read().decode() == expected
        finally:
            server.terminate()
            _, log = finish(server)
    assert log.count("Booting worker") == 3
    assert "[ERROR]" not in log and "[CRITICAL]" not in log


@pytest.mark.parametrize(("given", "seen"), [(None, "1"), ("", "1"), ("0", "0")])
@pytest.mark.parametrize(
    ("library", "variable"), [("onnxruntime", "ORT_DISABLE_TELEMETRY"), ("huggingface_hub", "HF_HUB_DISABLE_TELEMETRY")]
)
def test_telemetry_is_off_before_a_library_loads_unless_the_user_chose(library, variable, given, seen):
    stop_at_import = f"""
import os, sys
{"" if given is None else f"os.environ[{variable!r}] = {given!r}"}
def stop(event, arguments):
    if event == "import" and arguments[0] == {library!r}:
        print(os.environ.get({variable!r}), flush=True)
        os._exit(0)
sys.addaudithook(stop)
"""
    module = "router" if library == "onnxruntime" else "encoders.download"
    assert finish(start(f"{stop_at_import}import toolsift.{module}"))[0] == f"{seen}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_thread_spins_after_a_turn():
    count_running = """
import pathlib, time
def running():
    return sum(stat.read_text().rpartition(")")[2].split()[0] == "R" for stat in threads)
threads, counts = list(pathlib.Path("/proc/self/task").glob("*/stat")), []
for turn in range(20):
    router.select(f"Is it raining in district {turn}?")
    time.sleep(0.01)
    counts.append(running())
print(sorted(counts)[10])
"""
    assert finish(start(ROUTE + count_running))[0].endswith("\n1\n")


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "800000 100000"}, 3),
        ("3:cpu,cpuacct:/docker/a\n0::/", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("3:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "50000", "cpu/a/cpu.cfs_period_us": "10000"}, 5),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("0::/", {}, 64),
    ],
)
def test_threads_respect_a_containers_quota(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert usable_cores(tmp_path) == 64
    tree = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores


def test_sixteen_threads_select_as_one_does(router, catalog):
    turns = [f"{tool['description'][:50]} {n}" for n, tool in enumerate(catalog)]
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ToolRouter(catalog).select, turns * 2))
    assert [selection.hits for selection in together] == [router.select(turn).hits for turn in turns] * 2
