"""The `healthy` benchmark: jobs that need no help, with the optimizer off and then on."""

from dataclasses import dataclass

from isobar_bench.engines import isobar_live
from isobar_bench.harness.display import progress, table, verdict
from isobar_bench.harness.footprint import FootprintMeter
from isobar_bench.harness.options import Options
from isobar_bench.optimizer.paced.jobs import PacedJob, bolt_job, digest, generator, sql_job
from isobar_bench.optimizer.sizing import scores
from isobar_bench.scaling.cluster_run import NO_SAMPLES
from isobar_bench.scaling.workloads import keep_report

SECONDS = 8
MOST_CPU = 1.1
HEADER = ("Job", "Rows/s", "Objective", "Held, off", "On", "CPU s, off", "On", "Moves", "Target")

EVENTS = generator("events", keys=1_000)
TIMED = generator("events", keys=1_000, timed=True)
NUMBERS = ", ".join(str(number * 47) for number in range(20_000))
IN_LIST = sql_job(f"SELECT k FROM events WHERE amount IN ({NUMBERS})", EVENTS)
FILTER = sql_job("SELECT k, amount * 2 AS twice FROM events WHERE amount < 100000", EVENTS)
TOTALS = "SELECT k, COUNT(*) AS seen, AVG(amount) AS mean FROM events GROUP BY k"
DISTINCT = "SELECT k, COUNT(DISTINCT MOD(amount, 100)) AS kinds FROM events GROUP BY k"
TEXT = "SELECT REGEXP_REPLACE(UPPER(tag), '[0-9]+', '-') AS word FROM events WHERE tag LIKE '%a%'"
TWO_LEVELS = (
    f"SELECT MOD(seen, 10) AS digit, COUNT(*) AS sharing FROM ({TOTALS}) GROUP BY MOD(seen, 10)"
)
LATEST = "SELECT * FROM events QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) = 1"
RUNNING = """SELECT k, SUM(amount) OVER
  (PARTITION BY k ORDER BY ts ROWS BETWEEN 9 PRECEDING AND CURRENT ROW) AS recent FROM events"""
JOIN = sql_job(
    "SELECT o.k, o.tag, p.amount FROM orders o JOIN payments p ON o.k = p.k",
    generator("orders", keys=None),
    generator("payments", keys=None),
)


def window(function: str, *seconds: float) -> PacedJob:
    intervals = ", ".join(f"INTERVAL '{length}' SECOND" for length in seconds)
    query = f"""SELECT window_end, k, SUM(amount) AS total
    FROM TABLE({function}(TABLE events, DESCRIPTOR(ts), {intervals}))
    GROUP BY window_start, window_end, k"""
    return sql_job(query, TIMED)


@dataclass(frozen=True)
class Case:
    """`rate` is that of each source."""

    name: str
    job: PacedJob
    rate: int
    objective: str


CASES = (
    Case("trickle", FILTER, 10, "1s"),
    Case("filter-tight", FILTER, 50_000, "50ms"),
    Case("filter-fast", FILTER, 20_000_000, "500ms"),
    Case("in-list-slow", IN_LIST, 5_000, "200ms"),
    Case("in-list-fast", IN_LIST, 50_000, "1s"),
    Case("text", sql_job(TEXT, EVENTS), 400_000, "200ms"),
    Case("digest", sql_job(f"SELECT {digest('tag', 2)} AS d FROM events", EVENTS), 400_000, "2s"),
    Case("totals-tight", sql_job(TOTALS, EVENTS), 2_000, "50ms"),
    Case("totals-fast", sql_job(TOTALS, EVENTS), 8_000_000, "1s"),
    Case("totals-wide", sql_job(TOTALS, generator("events", keys=100_000)), 300_000, "2s"),
    Case("distinct", sql_job(DISTINCT, EVENTS), 500_000, "500ms"),
    Case("two-levels", sql_job(TWO_LEVELS, EVENTS), 100_000, "100ms"),
    Case("hop", window("HOP", 1, 5), 5_000_000, "1s"),
    Case("cumulate", window("CUMULATE", 1, 4), 20_000, "200ms"),
    Case("latest", sql_job(LATEST, TIMED), 200_000, "300ms"),
    Case("over", sql_job(RUNNING, TIMED), 100_000, "1s"),
    Case("join", JOIN, 50_000, "500ms"),
    Case("bolt-light", bolt_job("compute", 0), 200, "100ms"),
    Case("bolt-computes", bolt_job("compute", 1_000), 520, "1s"),
    Case("bolt-waits", bolt_job("pause", 5_000), 100, "500ms"),
)


@dataclass(frozen=True)
class Outcome:
    held: float
    cpu_seconds: float
    moves: int


def run(options: Options) -> None:
    rows = []
    for case in CASES:
        off = measure(options, case, "off")
        on = measure(options, case, "learned")
        figures = [f"{off.held:.1%}", f"{on.held:.1%}"]
        figures += [f"{off.cpu_seconds:.3f}", f"{on.cpu_seconds:.3f}", str(on.moves)]
        rows.append([case.name, f"{case.rate:,}", case.objective, *figures, judge(off, on)])
        progress(f"healthy: {' | '.join(rows[-1])}")
    table(f"{SECONDS} s of each job, with the optimizer off and on", HEADER, rows)


def measure(options: Options, case: Case, policy: str) -> Outcome:
    settings = {
        **NO_SAMPLES,
        **case.job.parameters,
        "source.rate": case.rate,
        "slo.latency": case.objective,
        "optimizer.policy": policy,
    }
    with isobar_live.start(options, case.job.file(options), settings, served=False) as job:
        meter = FootprintMeter(job.pid)
        _, report = job.watch([meter], warm_up=0, seconds=SECONDS)
    keep_report(options, f"{case.name}-{policy}", report)
    return Outcome(scores.held(report), meter.footprint().cpu_seconds, scores.moves(report))


def judge(off: Outcome, on: Outcome) -> str:
    if off.held < scores.TARGET_HELD:
        return "not healthy with the optimizer off"
    is_unharmed = on.held >= off.held and on.cpu_seconds <= MOST_CPU * off.cpu_seconds
    return verdict(f"holds no less, at {MOST_CPU}x the CPU", is_unharmed)
