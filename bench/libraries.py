"""Python libraries that only some benchmarks need."""

import importlib
import sys
from typing import Any

from common import WORK, run


def need(module: str) -> Any:
    """Import a module, after installing its package in the work directory if it is missing."""
    home = WORK / "python"
    sys.path.append(str(home))
    try:
        return importlib.import_module(module)
    except ImportError:
        run([sys.executable, "-m", "pip", "install", "--target", home, module.split(".")[0]])
        importlib.invalidate_caches()
        return importlib.import_module(module)
