"""The `mining` benchmark: the miners' answers, beside the exact itemsets and batch k-means."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product
from random import Random
from typing import Any

from isobar_bench.accuracy.miners import CLUSTREAM, ITEMSETS, KDD_FEATURES, Miner, unpack
from isobar_bench.engines import isobar
from isobar_bench.harness import process
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.options import Options
from isobar_bench.inputs import tables

Point = tuple[float, ...]
HORIZON = 10_000
STRIDE = 50_000
CLUSTERS = 5
RESTARTS = 5
TARGET_ERROR_RATIO = 1.1


def run(options: Options) -> None:
    itemsets(options)
    clusters(options)


def mine(options: Options, miner: Miner, **settings: object) -> list[Any]:
    output = options.scratch / "mined.jsonl"
    command = [str(options.isobar), "run", str(miner.topology), "--format", "jsonl"]
    command += isobar.flags(miner.settings | settings)
    process.measure(command, environment=isobar.environment(options.scratch), stdout=output)
    return isobar.read_rows(output)


def itemsets(options: Options) -> None:
    rows = []
    for name, support in product(["T10I4D100K", "retail"], [0.01, 0.005]):
        file = unpack(options, f"itemsets/{name}.dat.gz")
        total = len(file.read_text().splitlines())
        listed = tables.read(tables.folder(options, "itemsets") / f"{name}-frequent.csv")
        exact = {frozenset(row["items"].split()): int(row["count"]) for row in listed}
        frequent = {items for items, count in exact.items() if count >= support * total}
        for tolerance in (ITEMSETS.most_accurate, min(ITEMSETS.least_accurate, support / 2)):
            held = {"initial-tolerance": tolerance, "accuracy.policy": "off"}
            answer = mine(options, ITEMSETS, input=file, support=support, **held)
            found = {frozenset(map(str, row["items"])): row["count"] for row in answer}
            errors = [exact[items] - found[items] for items in exact.keys() & found.keys()]
            if frequent - found.keys() or min(errors) < 0 or max(errors) > tolerance * total:
                raise BenchError(f"{name} at {support} misses an itemset or breaks the bound")
            counts = [len(frequent), len(frequent - found.keys()), len(found.keys() - frequent)]
            counts += [max(errors), int(tolerance * total)]
            rows.append([name, f"{support:g}", f"{tolerance:g}", *map(str, counts)])
    header = ("File", "Support", "Tolerance", "Exact", "Missed", "Extra", "Worst error", "Bound")
    table("Frequent itemsets, beside the exact answers", header, rows)


def clusters(options: Options) -> None:
    lines = unpack(options, CLUSTREAM.data).read_text().splitlines(keepends=True)
    rows = []
    file = options.scratch / "points.csv"
    our_total = 0.0
    batch_total = 0.0
    for end in range(STRIDE, len(lines), STRIDE):
        progress(f"mining: the horizon that ends at line {end:,}")
        file.write_text("".join(lines[:end]))
        found = mine(options, CLUSTREAM, input=file, horizon=HORIZON, clusters=CLUSTERS)
        fields = (line.split(",") for line in lines[end - HORIZON : end])
        points = Counter(
            tuple(float(record[column - 1]) for column in KDD_FEATURES) for record in fields
        )
        ours = squared_error(points, [tuple(cluster["centre"]) for cluster in found])
        batch = min(
            squared_error(points, k_means(points, Random(seed))) for seed in range(RESTARTS)
        )
        our_total += ours
        batch_total += batch
        rows.append(compared(f"{end:,}", ours, batch))
    title = f"Squared error on the last {HORIZON:,} records of KDD Cup 99, in {CLUSTERS} clusters"
    header = ("Up to line", "CluStream", "k-means", "Target")
    table(title, header, [*rows, compared("All", our_total, batch_total)])


def compared(name: str, ours: float, batch: float) -> list[str]:
    # Where a horizon has no more distinct points than clusters, both errors are only rounding.
    met = ours <= TARGET_ERROR_RATIO * batch or math.isclose(ours, batch, abs_tol=1e-6)
    return [name, f"{ours:.4g}", f"{batch:.4g}", verdict("within 10%", met)]


def squared_distance(point: Point, centres: Sequence[Point]) -> float:
    return min(math.dist(point, centre) for centre in centres) ** 2


def squared_error(points: Counter[Point], centres: Sequence[Point]) -> float:
    return sum(copies * squared_distance(point, centres) for point, copies in points.items())


def k_means(points: Counter[Point], random: Random) -> list[Point]:
    """Lloyd's rounds from a k-means++ start, until no centre moves."""
    centres = random.choices(list(points), list(points.values()))
    while len(centres) < min(CLUSTERS, len(points)):
        weights = [copies * squared_distance(point, centres) for point, copies in points.items()]
        centres += random.choices(list(points), weights)
    while True:
        groups: list[list[Point]] = [[] for _ in centres]
        for point in points:
            distances = [math.dist(point, centre) for centre in centres]
            groups[distances.index(min(distances))] += [point] * points[point]
        moved = [
            tuple(sum(axis) / len(group) for axis in zip(*group, strict=True))
            for group in groups
            if group
        ]
        if moved == centres:
            return centres
        centres = moved
