"""One installation of the chart, in a namespace of its own."""

import json
import secrets
from collections.abc import Mapping
from typing import Any

from isobar_bench.harness.certificates import Certificate
from isobar_bench.harness.paths import REPOSITORY
from isobar_bench.kubernetes.api_server import ApiServer

CHART = REPOSITORY / "deploy" / "helm" / "isobar"
NAME = "isobar"
NIMBUSES = f"{NAME}-nimbus"
SUPERVISORS = f"{NAME}-supervisor"
# Checkpoints go to a claim, since a bucket without keys would send isobar to look for a role.
VALUES = {
    "image.repository": "registry.example.com/isobar",
    "tokenSecret": "token",
    "checkpoints.claim": "checkpoints",
    "dataClaim": "data",
}

Values = Mapping[str, object]
"""By their dotted keys."""


class Release:
    """Makes the namespace, which admits only restricted pods, and the token's secret."""

    def __init__(self, api: ApiServer, namespace: str) -> None:
        self.api = api
        self.namespace = namespace
        self.core = f"/api/v1/namespaces/{namespace}"
        self.apps = f"/apis/apps/v1/namespaces/{namespace}"
        self.scale = f"{self.apps}/statefulsets/{SUPERVISORS}/scale"
        self.token = secrets.token_hex()
        self.certificate: Certificate | None = None
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": namespace, "labels": labels}
        api.request("POST", "/api/v1/namespaces", {"metadata": metadata})
        self.add_secret("token", {"token": self.token})

    def add_secret(self, name: str, texts: Mapping[str, str]) -> None:
        secret = {"metadata": {"name": name}, "stringData": texts}
        self.api.request("POST", f"{self.core}/secrets", secret)

    def add_certificate(self, name: str, certificate: Certificate) -> None:
        self.certificate = certificate
        files = (certificate.authority, certificate.chain, certificate.key)
        self.add_secret(name, {file.name: file.read_text() for file in files})

    def install(self, values: Values, *arguments: str) -> str:
        """Gives the chart's notes."""
        return self.helm("install", NAME, str(CHART), *flags(values), *arguments)

    def upgrade(self, values: Values) -> None:
        """Keeps the other values."""
        changes = (flag(key, value) for key, value in values.items())
        self.helm("upgrade", NAME, str(CHART), "--reuse-values", *changes)

    def helm(self, *arguments: str) -> str:
        return self.api.run("helm", *arguments, f"--namespace={self.namespace}")

    def kubectl(self, *arguments: str) -> str:
        return self.api.run("kubectl", *arguments, f"--namespace={self.namespace}")

    def stateful_sets(self) -> dict[str, Any]:
        """The `spec` of each, by its name."""
        listed = self.api.request("GET", f"{self.apps}/statefulsets")["items"]
        return {item["metadata"]["name"]: item["spec"] for item in listed}

    def replicas(self) -> int:
        """Of the supervisors."""
        return int(self.api.request("GET", self.scale)["spec"].get("replicas", 0))


def flags(values: Values) -> list[str]:
    """Helm's, for these values on top of those that every release here has."""
    return [flag(key, value) for key, value in {**VALUES, **values}.items()]


def flag(key: str, value: object) -> str:
    return f"--set-json={key}={json.dumps(value)}"
