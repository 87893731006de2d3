"""A real etcd and kube-apiserver on the loopback, with RBAC. No controller runs beside them."""

import json
import os
import secrets
import shutil
import subprocess
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

from isobar_bench.harness import certificates
from isobar_bench.harness.daemons import LOOPBACK, Daemons, free_port, is_listening
from isobar_bench.harness.errors import BenchError, SkippedError
from isobar_bench.harness.rest import RestClient

PROGRAMS = ("etcd", "kube-apiserver", "kubectl", "helm")
REQUEST_SECONDS = 30
TOKEN_SECONDS = 24 * 3600


def require_programs() -> None:
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        raise SkippedError(
            f"it needs {', '.join(missing)}; add the folders that scripts/services prints to PATH"
        )


class ApiServer:
    """Requests and commands are the administrator's, unless they go through `client`."""

    def __init__(self, daemons: Daemons) -> None:
        require_programs()
        self._daemons = daemons
        self._port = free_port()
        self._certificate = certificates.issue(daemons.folder / "api-server")
        self._tls = self._certificate.client_context()
        token = secrets.token_hex()
        self._users = daemons.folder / "users.csv"
        self._users.write_text(f"{token},administrator,1,system:masters\n")
        self._administrator = self.client(token)
        self._kubeconfig = self.write_kubeconfig(daemons.folder / "kubeconfig", token)
        self._etcd = start_etcd(daemons)
        self.start()

    def start(self) -> None:
        """After `stop`, it comes back at the same address with the same objects."""
        flags = {
            "etcd-servers": self._etcd,
            "bind-address": LOOPBACK,
            "secure-port": self._port,
            # It advertises a loopback address only if it keeps no endpoints for itself.
            "advertise-address": LOOPBACK,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.0.0.0/24",
            "tls-cert-file": self._certificate.chain,
            "tls-private-key-file": self._certificate.key,
            "token-auth-file": self._users,
            "authorization-mode": "RBAC",
            "service-account-issuer": f"https://{LOOPBACK}:{self._port}",
            "service-account-key-file": self._certificate.chain,
            "service-account-signing-key-file": self._certificate.key,
        }
        command = ["kube-apiserver", *(f"--{flag}={value}" for flag, value in flags.items())]
        self._server = self._daemons.start("kube-apiserver", command)
        self._daemons.wait_for(
            "the API server", lambda: self._administrator.status_of("/readyz") == HTTPStatus.OK
        )

    def stop(self) -> None:
        self._daemons.expect_exit(self._server)
        self._server.end()

    def client(self, token: str) -> RestClient:
        return RestClient("the API server", self._port, REQUEST_SECONDS, token, self._tls)

    def request(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Any:
        response = self._administrator.request(method, path, body)
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise BenchError(f"the API server refused {method} {path}: {response.body['message']}")
        return response.body

    def run(self, program: str, *arguments: str) -> str:
        """What `helm` or `kubectl` prints. None of the user's settings or caches is used."""
        environment = {"PATH": os.environ["PATH"], "HOME": str(self._daemons.folder)}
        command = [program, f"--kubeconfig={self._kubeconfig}", *arguments]
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if ran.returncode != 0:
            raise BenchError(f"{program} {arguments[0]} failed: {ran.stdout}{ran.stderr}")
        return ran.stdout

    def token_of(self, namespace: str, account: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        answer = self.request("POST", path, {"spec": {"expirationSeconds": TOKEN_SECONDS}})
        return str(answer["status"]["token"])

    def write_kubeconfig(self, path: Path, token: str) -> Path:
        cluster = {
            "server": f"https://{LOOPBACK}:{self._port}",
            "certificate-authority": str(self._certificate.authority),
        }
        configuration = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": {"token": token}}],
        }
        path.touch(0o600)
        path.write_text(json.dumps(configuration))
        return path


def start_etcd(daemons: Daemons) -> str:
    port = free_port()
    clients = f"http://{LOOPBACK}:{port}"
    peers = f"http://{LOOPBACK}:{free_port()}"
    command = ["etcd", "--name=only", f"--data-dir={daemons.folder / 'etcd'}"]
    command += [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
    command += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
    daemons.start("etcd", [*command, f"--initial-cluster=only={peers}"])
    daemons.wait_for("etcd", lambda: is_listening(port))
    return clients
