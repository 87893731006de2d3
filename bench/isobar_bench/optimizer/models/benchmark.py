"""The `models` benchmark: the optimizer's learners on public tables, beside other libraries'."""

from isobar_bench.harness.options import Options
from isobar_bench.optimizer.models import classification, outlier_screen, regression, search


def run(options: Options) -> None:
    regression.run_storm(options)
    regression.run_flink(options)
    classification.run(options)
    search.run(options)
    outlier_screen.run(options)
