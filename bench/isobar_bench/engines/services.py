"""Starts ZooKeeper, Redis, Kafka, a schema registry and S3 on the loopback."""

import os
import shutil
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from isobar_bench.harness import process
from isobar_bench.harness.daemons import LOOPBACK, Daemons, free_port, is_listening
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.paths import REPOSITORY

ZOOKEEPER_JARS = (Path("/usr/share/java/zookeeper.jar"), Path("/usr/share/java/slf4j-simple.jar"))
INSTALLER = REPOSITORY / "scripts" / "services"


def installed(program: str) -> str:
    """The path of one of the installer's programs."""
    folders = subprocess.run([INSTALLER], stdout=subprocess.PIPE, text=True, check=False)
    path = shutil.which(program, path=folders.stdout.strip() or os.defpath)
    if path is None:
        raise BenchError(f"scripts/services could not install {program}")
    return path


def has_zookeeper() -> bool:
    return all(jar.exists() for jar in ZOOKEEPER_JARS)


def start_zookeeper(daemons: Daemons) -> str:
    port = free_port()
    configuration = daemons.folder / "zoo.cfg"
    configuration.write_text(
        f"tickTime=500\ndataDir={daemons.folder / 'zookeeper'}\nadmin.enableServer=false\n"
        f"clientPortAddress={LOOPBACK}\nclientPort={port}\n"
    )
    java = ["java", "-Xmx256m", "-cp", ":".join(map(str, ZOOKEEPER_JARS))]
    server = "org.apache.zookeeper.server.ZooKeeperServerMain"
    daemons.start("zookeeper", [*java, server, str(configuration)])
    daemons.wait_for("ZooKeeper", lambda: is_listening(port))
    return f"{LOOPBACK}:{port}"


def start_redis(daemons: Daemons) -> str:
    port = free_port()
    daemons.start("redis", ["redis-server", "--bind", LOOPBACK, "--port", str(port), "--save", ""])
    daemons.wait_for("Redis", lambda: is_listening(port))
    return f"redis://{LOOPBACK}:{port}"


def start_kafka(daemons: Daemons, partitions: int) -> str:
    """It creates topics as they are written."""
    java = installed("kafka-java")
    port = free_port()
    controller = f"{LOOPBACK}:{free_port()}"
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "log.dirs": daemons.folder / "kafka",
        "listeners": f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{controller}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "num.partitions": partitions,
        "log.retention.ms": -1,
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
    }
    file = daemons.folder / "kafka.properties"
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    cluster = "aXNvYmFyLWJlbmNoLTAwMQ"
    process.measure([java, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", str(file)])
    daemons.start("kafka", [java, "-Xmx1g", "kafka.Kafka", str(file)])
    daemons.wait_for("Kafka to listen", lambda: is_listening(port))
    return f"{LOOPBACK}:{port}"


def start_schema_registry(daemons: Daemons) -> str:
    port = free_port()
    address = {"QUARKUS_HTTP_HOST": LOOPBACK, "QUARKUS_HTTP_PORT": str(port)}
    daemons.start("registry", [installed("schema-registry")], environment=os.environ | address)
    daemons.wait_for("the schema registry", lambda: is_listening(port))
    return f"http://{LOOPBACK}:{port}/apis/ccompat/v7"


def start_s3(daemons: Daemons) -> dict[str, str]:
    """Gives the variables that lead a client to it. It has the bucket `bench`."""
    keys = {"AWS_ACCESS_KEY_ID": "isobar", "AWS_SECRET_ACCESS_KEY": "only-for-benchmarks"}
    servers = ("master", "volume", "filer", "s3")
    ports = {f"{server}.port{kind}": free_port() for server in servers for kind in ("", ".grpc")}
    command = [installed("weed"), "server", "-s3", f"-dir={daemons.folder}", "-volume.max=100"]
    command += [f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-master.volumeSizeLimitMB=256"]
    command += ["-s3.port.iceberg=0", "-master.telemetry=false"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    daemons.start("s3", command, environment=os.environ | keys)
    daemons.wait_for("S3 to listen", lambda: is_listening(ports["s3.port"]))
    bucket = f"http://{LOOPBACK}:{ports['filer.port']}/buckets/bench/"
    daemons.wait_for("the bucket", lambda: accepts_post(bucket))
    endpoint = f"http://{LOOPBACK}:{ports['s3.port']}"
    return keys | {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}


def accepts_post(url: str) -> bool:
    try:
        build_opener(ProxyHandler({})).open(Request(url, method="POST")).close()
    except OSError:
        return False
    return True


def topic_options(broker: str, name: str) -> dict[str, object]:
    """Those of a table that reads the topic from its start to its present end."""
    return {
        "connector": "kafka",
        "topic": name,
        "properties.bootstrap.servers": broker,
        "scan.startup.mode": "earliest-offset",
        "scan.bounded.mode": "latest-offset",
    }
