"""Real processes for tests: the `churn` command, and servers on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

CHURN = [sys.executable, "-m", "churn_service"]
ROOT = Path(__file__).parents[1]


def environment(extra=None):
    """This process's variables, less any setting of the developer's own."""
    return {key: value for key, value in os.environ.items() if not key.startswith("CHURN_")} | (extra or {})


def churn(*arguments, status=0, env=None, **options):
    """Run the command, and check its exit status and that it printed no traceback."""
    command = [*CHURN, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment(env), timeout=600, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return result


class Server:
    """`churn serve`, or another `command` that listens on `port`. A context manager."""

    def __init__(self, *arguments, env=None, port=None, command=None, ready="/readyz", **options):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = list(map(str, command or [*CHURN, "serve", "--port", self.port, *arguments]))
        self._options = {"env": environment(env), **options}
        self._ready = ready

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile()
        self.process = subprocess.Popen(self._command, stdout=self._log, stderr=self._log, **self._options)
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.get, self.post = self.client.get, self.client.post
        try:
            wait_until(self._is_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self._log.close()

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.get(self._ready).is_success
        except httpx.TransportError:
            return False
