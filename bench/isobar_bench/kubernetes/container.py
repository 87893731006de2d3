"""Turns a pod's one container into a process of this machine.

It keeps the command, arguments and environment that the chart rendered, except that:

- Its addresses and the cluster's names become the loopback, and each of its ports a free one.
- Each mount's path but /tmp becomes a folder here. A claim's folder is shared by all pods.
- A mounted service account becomes a KUBECONFIG with a token of that account.
"""

import re
from base64 import b64decode
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isobar_bench.engines import isobar
from isobar_bench.harness.daemons import LOOPBACK, free_port
from isobar_bench.kubernetes.release import Release

HOST = re.compile(r"0\.0\.0\.0|[\w.-]+\.svc\b")
PORT = re.compile(r"(?<=[:=])\d+$")
REFERENCE = re.compile(r"\$\((\w+)\)")
# A whole value, or that of a flag.
PATH = re.compile(r"(?:^|(?<==))/.*")


@dataclass(frozen=True)
class Container:
    """`ports` has the free ones, by the names of those that they replace."""

    command: list[str]
    environment: dict[str, str]
    working_folder: Path
    ports: dict[str, int]


def claim_folder(folder: Path, claim: str) -> Path:
    path = folder / "claims" / claim
    path.mkdir(parents=True, exist_ok=True)
    return path


def prepare(release: Release, binary: Path, folder: Path, pod: str, spec: Any) -> Container:
    """`spec` is the pod's. Its files are kept beneath `folder`."""
    (container,) = spec["containers"]
    own_folder = folder / "pods" / pod
    own_folder.mkdir(parents=True, exist_ok=True)
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    mounts = {
        mount["mountPath"]: provide(release, volumes[mount["name"]], folder, own_folder)
        for mount in container["volumeMounts"]
        if mount["mountPath"] != "/tmp"
    }
    ports = {str(port["containerPort"]): free_port() for port in container["ports"]}
    variables = declared_variables(release, pod, container)

    def localise(text: str) -> str:
        text = REFERENCE.sub(lambda found: variables.get(found[1], found[0]), text)
        text = HOST.sub(LOOPBACK, text)
        text = PORT.sub(lambda found: str(ports.get(found[0], found[0])), text)
        return PATH.sub(lambda found: mounted(mounts, found[0]), text)

    # Whatever cluster the user has, no process here may find it.
    inherited = isobar.environment(own_folder)
    environment = {name: value for name, value in inherited.items() if not name.startswith("KUBE")}
    environment |= {name: localise(value) for name, value in variables.items()}
    if spec["automountServiceAccountToken"]:
        token = release.api.token_of(release.namespace, spec["serviceAccountName"])
        kubeconfig = release.api.write_kubeconfig(own_folder / "kubeconfig", token)
        environment["KUBECONFIG"] = str(kubeconfig)

    program, *arguments = container["command"] + container["args"]
    return Container(
        command=[{"isobar": str(binary)}[program], *map(localise, arguments)],
        environment=environment,
        working_folder=mounts[container["workingDir"]],
        ports={port["name"]: ports[str(port["containerPort"])] for port in container["ports"]},
    )


def declared_variables(release: Release, pod: str, container: Any) -> dict[str, str]:
    variables: dict[str, str] = {}
    for source in container.get("envFrom", []):
        variables |= read_secret(release, source["secretRef"]["name"])
    fields = {"metadata.name": pod, "status.podIP": LOOPBACK}
    for variable in container["env"]:
        if "valueFrom" in variable:
            variables[variable["name"]] = fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
        else:
            variables[variable["name"]] = variable.get("value", "")
    return variables


def provide(release: Release, volume: Any, folder: Path, own_folder: Path) -> Path:
    if "persistentVolumeClaim" in volume:
        return claim_folder(folder, volume["persistentVolumeClaim"]["claimName"])
    path = own_folder / str(volume["name"])
    path.mkdir(exist_ok=True)
    if "secret" in volume:
        texts = read_secret(release, volume["secret"]["secretName"])
        every_key = [{"key": key, "path": key} for key in texts]
        for item in volume["secret"].get("items", every_key):
            (path / item["path"]).write_text(texts[item["key"]])
    return path


def read_secret(release: Release, name: str) -> dict[str, str]:
    secret = release.api.request("GET", f"{release.core}/secrets/{name}")
    return {key: b64decode(value).decode() for key, value in secret["data"].items()}


def mounted(mounts: dict[str, Path], path: str) -> str:
    """A path beneath no mount stays as it is."""
    for mount, folder in mounts.items():
        if Path(path).is_relative_to(mount):
            return str(folder / Path(path).relative_to(mount))
    return path
