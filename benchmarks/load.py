"""Load from wrk, with the server on one core and wrk on another."""

import csv
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from tests.processes import churn

_SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  for i = 2, #arguments do
    local file = assert(io.open(arguments[i], "rb"))
    requests[i - 1] = wrk.format("POST", nil, {["Content-Type"] = arguments[1]}, file:read("*a"))
    file:close()
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("\\n%f %f %d\\n", summary.requests / summary.duration * 1e6,
    latency:percentile(50), e.connect + e.read + e.write + e.status + e.timeout))
end
"""


class Load(NamedTuple):
    per_second: float
    median_us: float
    errors: float


def on_core(position: int) -> list[str]:
    return ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[position])]


def load(
    url: str, bodies: list[bytes], connections: int, seconds: int, kind: str = "application/json"
) -> Load:
    """Send `bodies` in turn, for `seconds`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "load.lua").write_text(_SCRIPT)
        for number, body in enumerate(bodies):
            Path(folder, str(number)).write_bytes(body)
        wrk = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", "load.lua", url]
        command = [*on_core(1), *wrk, "--", kind, *map(str, range(len(bodies)))]
        output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    return Load(*map(float, output.splitlines()[-1].split()))


def sample_customers(rows: int, names: list[str]) -> list[dict[str, Any]]:
    """Varied customers for the bundled model, typed as a JSON client would send them."""
    with tempfile.TemporaryDirectory() as folder:
        churn("sample", "--rows", rows, "--out", path := Path(folder, "customers.csv"))
        with path.open(newline="") as file:
            return [{name: _typed(row[name]) for name in names} for row in csv.DictReader(file)]


def as_json(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def _typed(text: str) -> object:
    return json.loads(text) if text[0].isdigit() else text
