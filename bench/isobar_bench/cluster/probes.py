"""The job of `queries/probes.sql`: its script, and a model that checks what it prints."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import md5
from itertools import count
from math import gcd

from isobar_bench.harness.errors import BenchError
from isobar_bench.harness.recorder import Arrival
from isobar_bench.inputs import sql

ROWS_PER_SECOND = 5_000
CHECKPOINT_SECONDS = 10
LINGER_MS = 5
# isobar's `state_bytes` for one key, roughly. The tables give the measured total.
BYTES_PER_KEY = 1_250
# Even and odd rows each sweep the keys, 5 s apart. So a key that changes during a move is read
# again after it, which shows a lost or repeated update.
LEAD = 5 * ROWS_PER_SECOND // 2
RESULT = re.compile(rb"\+[IU]\[(?P<key>\d+), (?P<seen>\d+), (?P<latest>\d+), (?P<digest>\w+)\]")


@dataclass(frozen=True)
class Probes:
    keys: int

    @classmethod
    def holding(cls, megabytes: int) -> "Probes":
        return cls(megabytes * 1_000_000 // BYTES_PER_KEY)

    @cached_property
    def stride(self) -> int:
        """A step that visits every key, and keeps successive ones far apart in memory."""
        return next(step for step in count(int(self.keys * 0.618)) if gcd(step, self.keys) == 1)

    def script(self) -> str:
        """All but the table `paced`, which each engine provides."""
        return sql.load(
            "probes", keys=self.keys, last_key=self.keys - 1, stride=self.stride, lead=LEAD
        )

    def key(self, row: int) -> int:
        return (row // 2 + row % 2 * LEAD) * self.stride % self.keys

    def arrivals(self, lines: Iterable[Arrival], *, filled_at: float) -> dict[int, float]:
        """When each paced row first showed in the output. Fails on any wrong value.

        A line shows all of its key's rows so far, since an engine may merge updates. Until
        `filled_at`, a key may lack its wide value.
        """
        arrivals: dict[int, float] = {}
        rows_by_key: defaultdict[int, list[int]] = defaultdict(list)
        modelled = 0
        for arrival, line in lines:
            if not (result := RESULT.search(line)):
                continue
            key = int(result["key"])
            seen = int(result["seen"])
            latest = int(result["latest"])
            for row in range(modelled, latest + 1):
                rows_by_key[self.key(row)].append(row)
            modelled = max(modelled, latest + 1)
            rows = rows_by_key[key][:seen]
            unfilled = result["digest"] == b"null" and arrival < filled_at
            if rows[seen - 1 :] != [latest] or not (unfilled or result["digest"] == digest(key)):
                raise BenchError(
                    f"wrong output {result[0].decode()}: the key's rows are {rows_by_key[key]} "
                    f"and its digest is {digest(key).decode()}"
                )
            for row in rows:
                arrivals.setdefault(row, arrival)
        return arrivals


def digest(key: int) -> bytes:
    wide = md5(str(key).encode()).hexdigest() * 32
    return md5(wide.encode()).hexdigest()[:8].encode()
