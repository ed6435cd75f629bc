import os
import subprocess
import sysconfig

import pytest

from providers import Provider


@pytest.fixture
def run(tmp_path):
    """Runs a command outside the checkout, with the loopback provider for an LLM, and returns what it printed."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    quiet = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}

    def run(*command, **variables):
        env = os.environ | provider.env | quiet | {"PATH": path, "PYTHONPATH": "", "PYTHONUTF8": "1"} | variables
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8", timeout=900)
        if done.returncode:
            pytest.fail(done.stdout + done.stderr, pytrace=False)
        assert not [request.rejection for request in provider.requests if request.rejection]
        return done.stdout

    with Provider() as provider:
        yield run
