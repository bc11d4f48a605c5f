"""Runs `churn score` on a two-node cluster and kills a node that is scoring. Arguments: the command's."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster

from tests.processes import CHURN, environment, wait_until


def actors(node):
    (raylet,) = node.all_processes["raylet"]
    return [p for p in psutil.Process(raylet.process.pid).children(recursive=True) if is_actor(p)]


def is_actor(process):
    try:
        return "MapWorker" in " ".join(process.cmdline())
    except psutil.Error:
        return False


def written():
    return sum(path.stat().st_size for path in Path().glob(".*.partial"))


memory = {"object_store_memory": 200 * 2**20}
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **memory})
try:
    doomed = cluster.add_node(num_cpus=2, **memory)  # The head has no CPUs, so all work starts here.
    command = [*CHURN, "score", *sys.argv[1:], "--engine", "ray"]
    with subprocess.Popen(command, env=environment({"RAY_ADDRESS": cluster.address})) as job:
        wait_until(lambda: job.poll() is not None or written() > 100, 180)
        facts = {"actors_killed": len(actors(doomed)), "bytes_written": written()}
        facts["published_early"] = Path(sys.argv[3]).exists()
        cluster.remove_node(doomed, allow_graceful=False)
        cluster.add_node(num_cpus=1, **memory)  # Half of what the job began with must be enough.
    print(json.dumps(facts))
    sys.exit(job.returncode)
finally:
    cluster.shutdown()
