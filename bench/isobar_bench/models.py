"""The `models` benchmark: the optimizer's learners on public tables, beside other libraries'."""

from isobar_bench import classification, regression, screen, search
from isobar_bench.options import Options


def run(options: Options) -> None:
    regression.run_storm(options)
    regression.run_flink(options)
    classification.run(options)
    search.run(options)
    screen.run(options)
