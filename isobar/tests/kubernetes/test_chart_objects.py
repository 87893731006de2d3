"""What the chart installs, as a real API server takes it. No process of isobar's is started."""

import json
import re
from fnmatch import fnmatch
from http import HTTPStatus
from typing import Any

import pytest

from isobar_bench.kubernetes.release import NIMBUSES, SUPERVISORS, Release

TRIAL = {"trial.enabled": True}


def objects(release: Release, kinds: str) -> list[Any]:
    return list(json.loads(release.kubectl("get", kinds, "--output=json"))["items"])


def argument(release: Release, stateful_set: str, flag: str) -> str:
    (container,) = release.stateful_sets()[stateful_set]["template"]["spec"]["containers"]
    return str(dict(text.split("=", 1) for text in container["args"])[flag])


def scale_as_nimbus(release: Release, replicas: int) -> int:
    nimbus = release.api.client(release.api.token_of(release.namespace, NIMBUSES))
    return nimbus.request("PATCH", release.scale, {"spec": {"replicas": replicas}}).status


def permissions(release: Release, account: str) -> set[str]:
    user = f"system:serviceaccount:{release.namespace}:{account}"
    listed = release.kubectl("auth", "can-i", "--list", "--no-headers", f"--as={user}")
    return {" ".join(line.split()) for line in listed.splitlines()}


def test_a_trial_installs_pods_that_a_restricted_namespace_admits(release: Release) -> None:
    release.install({**TRIAL, "tlsSecret": "tls"})
    # A controller would have made it.
    release.kubectl("create", "serviceaccount", "default")
    workloads = objects(release, "statefulsets,deployments")
    with_token = []
    for workload in workloads:
        name = workload["metadata"]["name"]
        pod = {"metadata": {"name": name}, "spec": workload["spec"]["template"]["spec"]}
        admitted = release.api.request("POST", f"{release.core}/pods?dryRun=All", pod)
        if any("projected" in volume for volume in admitted["spec"]["volumes"]):
            with_token.append(name)
    assert len(workloads) == 4
    assert with_token == [NIMBUSES]


def test_each_service_and_budget_selects_one_kind_of_pod(release: Release) -> None:
    release.install(TRIAL)
    pods = [item["spec"]["template"] for item in objects(release, "statefulsets,deployments")]

    def selected(labels: dict[str, str]) -> Any:
        (pod,) = (pod for pod in pods if labels.items() <= pod["metadata"]["labels"].items())
        return pod["spec"]["containers"][0]

    addresses = set()
    for service in objects(release, "services"):
        (port,) = service["spec"]["ports"]
        container = selected(service["spec"]["selector"])
        assert port["targetPort"] in [offered["name"] for offered in container["ports"]]
        addresses.add(f"{service['metadata']['name']}.{release.namespace}.svc:{port['port']}")
    assert argument(release, SUPERVISORS, "--zookeeper") in addresses
    assert argument(release, NIMBUSES, "--state-store").removeprefix("redis://") in addresses
    budgets = [item["spec"]["selector"] for item in objects(release, "poddisruptionbudgets")]
    protected = [selected(selector["matchLabels"])["name"] for selector in budgets]
    assert protected == ["nimbus", "supervisor"]


def test_pods_advertise_names_that_resolve_and_that_the_notes_ask_for(release: Release) -> None:
    notes = release.install({**TRIAL, "tlsSecret": "tls"})
    wildcards = re.findall(r"\*\.\S+", notes)
    for name, spec in release.stateful_sets().items():
        advertised = argument(release, name, "--advertise")
        service = release.api.request("GET", f"{release.core}/services/{spec['serviceName']}")
        assert advertised == f"$(POD_NAME).{spec['serviceName']}.{release.namespace}.svc"
        assert service["spec"]["clusterIP"] == "None"
        assert service["spec"]["publishNotReadyAddresses"]
        assert any(fnmatch(advertised, wildcard) for wildcard in wildcards)


def test_the_role_allows_the_supervisors_scale_and_nothing_else(release: Release) -> None:
    release.install(TRIAL)
    of_anyone = permissions(release, "stranger")
    only_rule = f"statefulsets.apps/scale [] [{SUPERVISORS}] [get patch]"
    assert permissions(release, NIMBUSES) - of_anyone == {only_rule}
    assert permissions(release, SUPERVISORS) == of_anyone

    assert scale_as_nimbus(release, 2) == HTTPStatus.OK
    nimbus = release.api.client(release.api.token_of(release.namespace, NIMBUSES))
    for path in (
        f"{release.apps}/statefulsets/{SUPERVISORS}",
        f"{release.apps}/statefulsets/{NIMBUSES}/scale",
        f"{release.core}/secrets/token",
    ):
        assert nimbus.status_of(path) == HTTPStatus.FORBIDDEN


# Helm 4 applies on the server, and Helm 3 merges on the client.
@pytest.mark.parametrize("applying", [[], ["--server-side=false"]], ids=["default", "on-client"])
def test_upgrades_and_rollbacks_keep_the_count(release: Release, applying: list[str]) -> None:
    if applying and "--server-side" not in release.helm("install", "--help"):
        pytest.skip("this Helm merges on the client by default")
    release.install(TRIAL, *applying)
    assert scale_as_nimbus(release, 5) == HTTPStatus.OK

    release.upgrade({"supervisor.slots": 7, "supervisor.autoscaling.minReplicas": 2})
    assert argument(release, SUPERVISORS, "--slots") == "7"
    assert release.replicas() == 5

    release.upgrade({"supervisor.autoscaling.enabled": False})
    assert objects(release, "roles,rolebindings") == []
    assert release.replicas() == 5

    release.helm("rollback", "isobar", "1")
    assert argument(release, SUPERVISORS, "--slots") == "4"
    assert release.replicas() == 5


def test_the_service_monitor_scrapes_each_pod_once_with_the_token(release: Release) -> None:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    release.api.request("POST", definitions, definition)
    release.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
    notes = release.install({**TRIAL, "tlsSecret": "tls", "serviceMonitor.enabled": True})

    (monitor,) = objects(release, "servicemonitors")
    selector = monitor["spec"]["selector"]
    terms = [f"{key}={value}" for key, value in selector["matchLabels"].items()]
    terms += [
        f"{term['key']} in ({','.join(term['values'])})" for term in selector["matchExpressions"]
    ]
    services = release.kubectl("get", "services", f"--selector={','.join(terms)}", "--output=name")
    assert services.split() == [f"service/{NIMBUSES}", f"service/{SUPERVISORS}"]
    (endpoint,) = monitor["spec"]["endpoints"]
    assert endpoint["authorization"]["credentials"] == {"name": "token", "key": "token"}
    assert endpoint["scheme"] == "https"
    assert endpoint["tlsConfig"]["serverName"] in notes.split()
