"""Takes a Storm cluster through one word count.

    storm_cluster HOME JAR INPUT PASSES ACKS [SPLITTER...]

This is the first process in the namespaces that `storm.run_isolated` makes. Do not run it outside
them: Storm would listen on every interface.
"""

import json
import os
import sys
import time
from pathlib import Path

from isobar_bench.engines.services import start_zookeeper
from isobar_bench.harness import process
from isobar_bench.harness.daemons import (
    LOOPBACK,
    POLL_SECONDS,
    TIMEOUT_SECONDS,
    Daemons,
    is_listening,
    port_of,
)
from isobar_bench.harness.errors import BenchError

# Storm's default. Every port is free in a new network.
NIMBUS_PORT = 6627
# A pass slower than this, by more than `TIMEOUT_SECONDS`, is taken to have hung.
MIN_BYTES_PER_SECOND = 250_000


def count_words(home: Path, jar: str, data: str, passes: str, acks: str, *splitter: str) -> None:
    process.measure(["ip", "link", "set", "lo", "up"])
    # The quick compiler alone starts these sooner. The worker has options of its own.
    java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", f"-Djava.io.tmpdir={home}"]
    java += [f"-Dstorm.home={home}", f"-Dstorm.log.dir={home}/logs"]
    java += [f"-Dlog4j.configurationFile={home}/log4j2/worker.xml"]
    classpath = f"{home}/conf:{home}/lib/*"
    with Daemons(home) as daemons:
        configure(home, start_zookeeper(daemons))
        daemon = [*java, "-cp", classpath]
        daemons.start("nimbus", [*daemon, "org.apache.storm.daemon.nimbus.Nimbus"])
        daemons.wait_for("the nimbus", lambda: is_listening(NIMBUS_PORT))
        daemons.start("supervisor", [*daemon, "org.apache.storm.daemon.supervisor.Supervisor"])
        submitter = [*java, f"-Dstorm.jar={jar}", "-cp", f"{classpath}:{jar}", "WordCount"]
        process.measure([*submitter, data, str(home), passes, acks, *splitter])
        daemons.wait_for("the worker", (home / "started").exists)
        timeout_seconds = TIMEOUT_SECONDS + Path(data).stat().st_size / MIN_BYTES_PER_SECOND
        for number in range(int(passes)):
            wait_for_pass(daemons, number, timeout_seconds)


def configure(home: Path, zookeeper: str) -> None:
    settings = json.loads((home / "settings.json").read_text()) | {
        "storm.zookeeper.servers": [LOOPBACK],
        "storm.zookeeper.port": port_of(zookeeper),
        "storm.local.hostname": LOOPBACK,
        "storm.local.dir": str(home / "local"),
        "nimbus.seeds": [LOOPBACK],
        "nimbus.thrift.port": NIMBUS_PORT,
    }
    # JSON is YAML.
    (home / "conf" / "storm.yaml").write_text(json.dumps(settings))


def wait_for_pass(daemons: Daemons, number: int, seconds: float) -> None:
    failure = daemons.folder / "failure"
    deadline = time.monotonic() + seconds
    while True:
        done = (daemons.folder / f"cost-{number}").exists()
        if failure.exists():
            raise BenchError(failure.read_text())
        if done:
            return
        if time.monotonic() > deadline:
            raise BenchError(f"waited {seconds:.0f} s in vain for pass {number + 1}")
        daemons.let_run(POLL_SECONDS)


def main() -> int:
    if os.getpid() != 1:
        print("this runs only in the namespaces that `bench/run storm` makes", file=sys.stderr)
        return 2
    home = Path(sys.argv[1])
    try:
        count_words(home, *sys.argv[2:])
    except BenchError as error:
        # The harness shows the end of this output, so the cause goes last.
        for log in home.glob("logs/*.log"):
            print(log.read_text(errors="replace"), file=sys.stderr)
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
