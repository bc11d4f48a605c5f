"""A stand-in for a pod: a private network, so that 0.0.0.0:8000 can be used as the manifests have it."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.processes import ROOT, wait_until


class Sandbox(ExitStack):
    """A network namespace with only loopback. Leaving it ends every process that was started in it."""

    def __init__(self, tool):
        super().__init__()
        self._tool = tool

    def __enter__(self):
        root = os.geteuid() == 0
        script = f"{self._tool('ip')} link set lo up && echo up && exec cat"
        command = [self._tool("unshare"), "--net", *([] if root else ["--map-root-user"]), "sh", "-c", script]
        holder = self.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline() == b"up\n", "cannot make a network namespace"
        user = [] if root else ["--user", "--preserve-credentials"]
        self._join = [self._tool("nsenter"), f"--target={holder.pid}", "--net", *user]
        return self

    def start(self, command, **options):
        """The process gains `log()`, which gives its output so far."""
        log = self.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115 - the stack closes it
        process = subprocess.Popen([*self._join, *map(str, command)], stdout=log, stderr=log, **options)
        process.log = Path(log.name).read_text
        self.callback(_end, process)
        return process

    def container(self, command, variables, mounts):
        """Run this checkout as the image would be run: process 1, user 10001, a read-only root.

        `mounts` holds a host folder, its path inside and whether it is read-only.
        """
        own = {"proc", "dev", "tmp", "mnt", "models"}
        flags = ["--unshare-user", "--uid", 10001, "--gid", 10001, "--unshare-pid", "--as-pid-1"]
        flags += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", ROOT / "models" / "bank", "/models/bank"]
        for path in Path("/").iterdir():
            if path.is_dir() and path.name not in own:
                flags += ["--ro-bind", path, path]
        for source, target, read_only in [*mounts, (sys.prefix, sys.prefix, True), (ROOT, ROOT, True)]:
            flags += ["--ro-bind" if read_only else "--bind", source, target]
        image = {"PATH": str(Path(sys.executable).parent), "HOME": "/tmp"}
        wrapped = [self._tool("bwrap"), *flags, "--remount-ro", "/", "--chdir", "/", *command]
        return self.start(wrapped, env=image | variables)

    def request(self, port, path, body=None, key=None):
        """The status (0 when nothing listens) and the body."""
        command = [self._tool("curl"), "--silent", "--noproxy", "*", "--write-out", "%{http_code}"]
        command += ["--data", json.dumps(body), "--header", "Content-Type: application/json"] if body else []
        command += ["--header", f"Authorization: Bearer {key}"] if key else []
        done = subprocess.run([*self._join, *command, f"http://127.0.0.1:{port}{path}"], capture_output=True)
        return int(done.stdout[-3:]), done.stdout[:-3].decode()

    def wait_for(self, process, port, path):
        def answers():
            assert process.poll() is None, process.log()
            return self.request(port, path)[0] == 200

        wait_until(answers)


def innermost(process):
    """The program at the end of a chain of wrappers."""
    return psutil.Process(process.pid).children(recursive=True)[-1]


def _end(process):
    if process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
        process.kill()
    process.wait()
