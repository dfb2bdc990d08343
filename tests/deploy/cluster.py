"""A real Kubernetes API server on loopback. There is no node, so no pod ever runs."""

import json
import os
import secrets
import ssl
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import yaml

from tests.deploy.processes import run, server, tool
from tests.support.broker import free_port, unique_name

PROJECT = Path(__file__).parents[2]
CHART = PROJECT / "helm" / "hoped"


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        # Nothing of the user's own environment gets through, so no tool can find another cluster.
        self._environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(self.kubeconfig)}

    def kubectl(self, *arguments, input=None):
        return run(tool("kubectl"), *arguments, input=input, env=self._environment)

    def helm(self, *arguments, input=None):
        return run(tool("helm"), *arguments, input=input, env=self._environment)

    def server(self, name, *arguments):
        return server([tool(name), *arguments], self.folder / f"{name}.log", env=self._environment, cwd=self.folder)

    def controllers(self, *arguments):
        """Run the controllers that make a StatefulSet's pods and a Service's endpoints."""
        own = ["--controllers=statefulset,endpointslice", "--secure-port=0", "--leader-elect=false"]
        return self.server("kube-controller-manager", f"--kubeconfig={self.kubeconfig}", *own, *arguments)


class Release:
    """The chart in a namespace of its own, which enforces the `restricted` Pod Security standard."""

    def __init__(self, cluster, name="hoped"):
        self.cluster = cluster
        self.name = name
        self.namespace = unique_name()
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}})

    def kubectl(self, *arguments, input=None):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, input=input)

    def create(self, manifest):
        self.kubectl("create", "--filename=-", input=json.dumps(manifest))

    def create_secret(self, name, values):
        self.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values})

    def get(self, *what):
        """One object, a list of them, or None."""
        return json.loads(self.kubectl("get", *what, "--ignore-not-found", "--output=json") or "null")

    def render(self, values=None, *options):
        """The manifests by kind and name, once the API server has found no fault in them."""
        text = self._helm(["template"], values, options)
        strict = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
        self.kubectl("create", *strict, "--filename=-", input=text)
        return {f"{item['kind']}/{item['metadata']['name']}": item for item in yaml.safe_load_all(text)}

    def install(self, values=None, *options):
        """Install or upgrade, and return the notes."""
        return self._helm(["upgrade", "--install", "--reset-values"], values, options)

    def _helm(self, verb, values, options):
        place = [self.name, CHART, "--namespace", self.namespace]
        return self.cluster.helm(*verb, *place, "--values=-", *options, input=json.dumps(values or {}))


@contextmanager
def running_cluster(folder):
    cluster = Cluster(folder)
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), secrets.token_hex()
    address = f"https://127.0.0.1:{port}"
    pair = ["-newkey", "rsa:2048", "-nodes", "-keyout", "server.key", "-out", "server.crt"]
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(tool("openssl"), "req", "-x509", *pair, *subject, cwd=folder)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": address, "certificate-authority": "server.crt"}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    cluster.kubeconfig.touch(0o600)
    cluster.kubeconfig.write_text(json.dumps(kubeconfig))

    etcd_options = [
        f"--listen-client-urls={etcd}",
        f"--advertise-client-urls={etcd}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    api_options = [
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--token-auth-file=tokens.csv",
        "--anonymous-auth=false",
        "--authorization-mode=RBAC",
        f"--service-account-issuer={address}",
        "--service-account-key-file=server.key",
        "--service-account-signing-key-file=server.key",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--disable-admission-plugins=ServiceAccount",
        "--feature-gates=MaxUnavailableStatefulSet=true",
    ]
    with ExitStack() as stack:
        stack.enter_context(cluster.server("etcd", *etcd_options))
        api = stack.enter_context(cluster.server("kube-apiserver", *api_options))
        trust = ssl.create_default_context(cafile=folder / "server.crt")
        with httpx.Client(verify=trust, headers={"Authorization": f"Bearer {token}"}, trust_env=False) as client:
            api.wait_until(lambda: client.get(f"{address}/readyz").is_success)
        definitions = Path(__file__).with_name("operator-kinds.yaml")
        cluster.kubectl("create", "--filename", definitions)
        cluster.kubectl("wait", "--for=condition=Established", "--filename", definitions)
        yield cluster
