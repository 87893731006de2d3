"""Fetches the jars that a peer needs."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from isobar_bench.harness import process
from isobar_bench.harness.display import progress
from isobar_bench.harness.errors import BenchError


def cached_jars(jars: Path, pom: Path, arguments: Sequence[str]) -> Path:
    """Fills that folder with the project's dependencies, on first use."""
    if not jars.exists():
        progress(f"Fetching the jars of {jars}")
        jars.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=jars.parent) as partial:
            fetched = Path(partial, "lib")
            log = Path(partial, "maven.log")
            maven = ["mvn", "--batch-mode", "--quiet", "--file", str(pom), *arguments]
            maven += [f"-DoutputDirectory={fetched}", "dependency:copy-dependencies"]
            try:
                process.measure(maven, stdout=log)
            except BenchError as error:
                # Maven explains itself on standard output.
                raise process.failure(str(error), log.read_bytes()) from error
            fetched.replace(jars)
    return jars
