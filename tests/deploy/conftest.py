import secrets
import subprocess

import pytest
import yaml

from tests.deploy.sandbox import Sandbox
from tests.processes import Server, free_port, wait_until


class Cluster:
    """A real API server with no nodes: objects are checked and stored, and no pod runs."""

    def __init__(self, kubectl, config):
        self.config = config
        self._command = [kubectl, f"--kubeconfig={config}", f"--cache-dir={config.parent / 'cache'}"]

    def run(self, *arguments, objects=()):
        command = [*self._command, *map(str, arguments)]
        return subprocess.run(command, input=yaml.safe_dump_all(objects), capture_output=True, text=True)

    def __call__(self, *arguments, objects=()):
        done = self.run(*arguments, objects=objects)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def namespace(self, name=None):
        name = name or f"test-{secrets.token_hex(4)}"
        self("create", "namespace", name)
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("warn", "enforce")]
        self("label", "namespace", name, *labels)
        return name

    def apply(self, namespace, objects):
        flags = ["--validate=strict", "--warnings-as-errors"]
        return self("apply", "-n", namespace, *flags, "-f", "-", objects=objects)


@pytest.fixture(scope="session")
def kustomize(tool):
    return tool("kustomize")


@pytest.fixture(scope="module")
def cluster(tool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    port, etcd_port, token = free_port(), free_port(), secrets.token_hex()
    url, etcd_url, key = f"https://127.0.0.1:{port}", f"http://127.0.0.1:{etcd_port}", folder / "accounts.key"
    subprocess.run([tool("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": "apiserver.crt"}}],
        "users": [{"name": "test", "user": {"token": token}}],
    }
    (folder / "config").write_text(yaml.safe_dump(config))
    etcd = [
        tool("etcd"),
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
    ]
    api = [
        tool("kube-apiserver"),
        f"--etcd-servers={etcd_url}",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        f"--service-account-issuer={url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/24",
    ]
    running = Cluster(tool("kubectl"), folder / "config")

    def ready():
        assert server.poll() is None, (folder / "log").read_text()
        return running.run("get", "--raw=/readyz").returncode == 0

    with (
        Server(command=etcd, port=etcd_port, ready="/health"),
        (folder / "log").open("w") as log,
        subprocess.Popen(api, stderr=log) as server,
    ):
        try:
            wait_until(ready, 120)
            yield running
        finally:
            server.kill()


@pytest.fixture
def sandbox(tool):
    with Sandbox(tool) as entered:
        yield entered
