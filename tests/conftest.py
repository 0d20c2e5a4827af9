import gc
import json
import os
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import igeom  # noqa: F401  (turns float64 on before any test builds an array)

# The suite's time is nearly all compilation, so it asks for the quickest. Set XLA_FLAGS to any
# value, even an empty one, to test the code that users get.
QUICK = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
if version("jaxlib").startswith("0.10."):
    QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", QUICK)

gc.set_threshold(100_000)  # tracing makes many objects and few cycles

settings.register_profile(
    "igeom",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("igeom")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture
def census_file():
    def find(name):
        if not (path := SHARED / "census" / name).exists():
            pytest.skip(f"the public census {name} is not in ../shared/census")
        return path

    return find


@pytest.fixture
def reference():
    return lambda name: json.loads((Path(__file__).parent / "reference" / name).read_text())
