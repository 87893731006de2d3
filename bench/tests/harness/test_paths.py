import importlib
import pkgutil
from pathlib import Path

import isobar_bench


def test_every_path_that_a_module_names_exists() -> None:
    repository = Path(isobar_bench.__file__).resolve().parents[2]
    paths = [
        value
        for module in pkgutil.walk_packages(isobar_bench.__path__, "isobar_bench.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, Path)
    ]
    assert repository in paths
    assert [path for path in paths if not path.exists()] == []
