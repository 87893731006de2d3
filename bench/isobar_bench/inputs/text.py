"""The input of the word count: seeded lines of made-up words, with Zipf's frequencies."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from random import Random
from string import ascii_lowercase

from isobar_bench.harness.answers import Answer
from isobar_bench.inputs.cache import cached

SEED = 1
VOCABULARY = 50_000
LETTERS_IN_A_WORD = (2, 10)
WORDS_IN_A_LINE = (6, 18)
# Part of the cached file's name. Raise it with any change to the file's contents.
LAYOUT_VERSION = 1


def lines(count: int) -> Iterator[str]:
    random = Random(SEED)
    # A dictionary, because the order of a set of strings differs from one process to the next.
    distinct: dict[str, None] = {}
    while len(distinct) < VOCABULARY:
        letters = random.choices(ascii_lowercase, k=random.randint(*LETTERS_IN_A_WORD))
        distinct["".join(letters)] = None
    words = list(distinct)
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    for _ in range(count):
        line = random.choices(words, cum_weights=weights, k=random.randint(*WORDS_IN_A_LINE))
        yield " ".join(line) + "\n"


def cached_file(cache: Path, count: int) -> Path:
    """A file of `count` lines, written on first use."""
    path = cache / f"text-v{LAYOUT_VERSION}-{count}.txt"
    return cached(path, f"{count:,} lines", lambda: lines(count))


def true_counts(path: Path) -> Answer:
    """The rows that a word count of the file must give."""
    with path.open(encoding="utf-8") as text:
        counts = Counter(word for line in text for word in line.split())
    return Counter((("count", count), ("word", word)) for word, count in counts.items())
