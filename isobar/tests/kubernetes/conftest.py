"""One API server and one ZooKeeper for all the tests, and a namespace for each.

The binary is the debug build, or ISOBAR_BINARY.
"""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from isobar_bench.engines.services import has_zookeeper, start_zookeeper
from isobar_bench.harness.daemons import Daemons
from isobar_bench.harness.errors import SkippedError
from isobar_bench.harness.paths import REPOSITORY
from isobar_bench.kubernetes.api_server import ApiServer
from isobar_bench.kubernetes.release import Release

NAMESPACES = (f"test-{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def binary() -> Path:
    target = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))
    return Path(os.environ.get("ISOBAR_BINARY", target / "debug" / "isobar")).resolve()


@pytest.fixture(scope="session")
def services(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Daemons]:
    with Daemons(tmp_path_factory.mktemp("services")) as daemons:
        yield daemons


@pytest.fixture(scope="session")
def api(services: Daemons) -> ApiServer:
    try:
        return ApiServer(services)
    except SkippedError as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="session")
def zookeeper(services: Daemons) -> str:
    if not has_zookeeper():
        pytest.skip("it needs ZooKeeper, which scripts/services installs")
    return start_zookeeper(services)


@pytest.fixture
def release(api: ApiServer) -> Release:
    return Release(api, next(NAMESPACES))
