"""The chart takes right values, and refuses wrong ones with a message that names the fault."""

import pytest

from isobar_bench.harness.errors import BenchError
from isobar_bench.kubernetes.api_server import ApiServer
from isobar_bench.kubernetes.release import CHART, Values, flags

TRIAL = {"trial.enabled": True}
PRODUCTION = {
    "image.repository": "registry.example.com:5000/streams/isobar",
    "image.tag": "1.2.3",
    "image.pullSecrets": ["registry"],
    "tlsSecret": "tls",
    "zookeeper": "tcp+tls://east:2281,tcp+tls://west:2281/isobar",
    "stateStore": "rediss://store:6380",
    "checkpoints.claim": "",
    "checkpoints.url": "s3://lake/checkpoints",
    "allowPaths": ["s3://lake/events"],
    "env.AWS_ALLOW_HTTP": "true",
    "envSecrets": ["keys"],
    "supervisor.resources.limits.cpu": 0.5,
}


def render(api: ApiServer, values: Values, name: str = "isobar") -> str:
    return api.run("helm", "template", name, str(CHART), *flags(values))


@pytest.mark.parametrize("values", [TRIAL, PRODUCTION], ids=["trial", "production"])
def test_the_chart_lints(api: ApiServer, values: Values) -> None:
    assert "0 chart(s) failed" in api.run("helm", "lint", "--strict", str(CHART), *flags(values))
    assert render(api, values).count("kind: StatefulSet") == 2


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("zookeper", "east:2181"),
        ("supervisor.replicas", 3),
        ("supervisor.autoscaling.max", 3),
        ("nimbus.resources.limits.memroy", "1Gi"),
        ("nimbus.replicas", 0),
        ("supervisor.slots", "four"),
        ("supervisor.autoscaling.minReplicas", 0),
        ("supervisor.terminationGracePeriodSeconds", 5),
        ("supervisor.resources.limits.memory", "4GB"),
        ("supervisor.resources.limits.cpu", None),
        ("image.repository", "registry.example.com/isobar:1.2.3"),
        ("zookeeper", "east"),
        ("stateStore", "store:6379"),
        ("checkpoints.url", "/state"),
        ("env.AWS_ALLOW_HTTP", True),
    ],
)
def test_the_schema_refuses(api: ApiServer, key: str, value: object) -> None:
    with pytest.raises(BenchError, match=f"(?s)specifications of the schema.*{key.split('.')[-1]}"):
        render(api, {**PRODUCTION, key: value})


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"image.repository": ""}, "Set image.repository"),
        ({"tokenSecret": ""}, "Set tokenSecret"),
        ({"zookeeper": ""}, "Set zookeeper"),
        (TRIAL, "Unset zookeeper and stateStore"),
        ({"stateStore": "redis://:word@store:6379"}, "Take the password out of stateStore"),
        ({"checkpoints.url": ""}, "Set either checkpoints.url"),
        ({"checkpoints.claim": "state"}, "Set either checkpoints.url"),
        ({"checkpoints.url": "", "checkpoints.claim": "data"}, "Give dataClaim another claim"),
        ({"supervisor.autoscaling.minReplicas": 9}, "Raise supervisor.autoscaling.maxReplicas"),
        ({"env.ISOBAR_TOKEN": "word"}, "Take ISOBAR_TOKEN out of env"),
        ({"serviceMonitor.enabled": True}, "Install the Prometheus Operator"),
    ],
)
def test_the_templates_say_what_to_do(api: ApiServer, changes: Values, advice: str) -> None:
    with pytest.raises(BenchError, match=advice):
        render(api, {**PRODUCTION, **changes})


@pytest.mark.parametrize("name", ["a" * 42, "9-lives", "a.b"])
def test_a_name_that_pods_or_services_cannot_have_is_refused(api: ApiServer, name: str) -> None:
    with pytest.raises(BenchError, match="Choose a release name"):
        render(api, TRIAL, name)
