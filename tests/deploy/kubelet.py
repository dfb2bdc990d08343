"""What a kubelet would give an installed pod's container: its variables, its volumes and its user."""

import base64
import math
import re
from fractions import Fraction
from pathlib import Path

import httpx

from tests.deploy.processes import server
from tests.support.broker import free_port

_UNITS = {"": 1, "m": Fraction(1, 1000), "M": 10**6, "G": 10**9, "Mi": 2**20, "Gi": 2**30}


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def secret_value(release, name, key):
    return base64.b64decode(release.get("secret", name)["data"][key]).decode()


def variables(release, pod):
    (container,) = pod["containers"]
    found = {}

    def expand(match):
        return "$" if match[0] == "$$" else found.get(match[1], match[0])

    for entry in container["env"]:
        match entry:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                value = secret_value(release, name, key)
            case {"valueFrom": {"resourceFieldRef": {"resource": resource, "divisor": divisor}}}:
                bound, kind = resource.split(".")
                value = str(math.ceil(_quantity(container["resources"][bound][kind]) / _quantity(divisor)))
            case _:
                value = re.sub(r"\$\$|\$\((\w+)\)", expand, entry.get("value", ""))
        found[entry["name"]] = value
    return found


def secret_files(release, pod):
    """The text and mode of each projected file, by its path in the container."""
    (container,) = pod["containers"]
    folders = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    return {
        f"{folders[volume['name']]}/{item['path']}": (
            secret_value(release, source["secret"]["name"], item["key"]),
            volume["projected"]["defaultMode"],
        )
        for volume in pod["volumes"]
        if "projected" in volume
        for source in volume["projected"]["sources"]
        if "secret" in source
        for item in source["secret"]["items"]
    }


class Pod:
    """An installed pod's container on this machine. Only its listen address and its mount paths differ."""

    def __init__(self, image, release, spec):
        (self.container,) = spec["containers"]
        security = spec["securityContext"]
        scratch = {volume["name"] for volume in spec["volumes"] if "emptyDir" in volume}
        self.mounts = {
            mount["mountPath"]: image.tmp if mount["name"] in scratch else image.volume(security["fsGroup"])
            for mount in self.container["volumeMounts"]
        }
        for inner, (text, mode) in secret_files(release, spec).items():
            path = self.mounts[str(Path(inner).parent)] / Path(inner).name
            path.write_text(text)
            path.chmod(mode)

        given = variables(release, spec)
        (port,) = self.container["ports"]
        assert given["HOPED_LISTEN"] == f"0.0.0.0:{port['containerPort']}"
        self.address = given["HOPED_LISTEN"] = f"127.0.0.1:{free_port()}"
        user = security["runAsUser"], security["runAsGroup"]
        self._command, self._options = image.container(self.container["args"], given, self.mounts, user)

    def running(self, log):
        return server(self._command, log, **self._options)

    def get(self, path, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.get(f"http://{self.address}{path}", headers=headers, trust_env=False, timeout=30)

    def passes(self, probe):
        return self.get(self.container[f"{probe}Probe"]["httpGet"]["path"]).is_success


def _quantity(text):
    number, unit = re.fullmatch(r"([\d.]+)(\w*)", text).groups()
    return Fraction(number) * _UNITS[unit]
