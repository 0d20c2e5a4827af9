import gc
import json
import os
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

from igeom.core.compiling import COMPILER_OPTIONS  # which also turns float64 on

# Tests of numbers run the code that users get. These are about files, words and pictures, and most
# of their time is compiling, so they do without XLA's optimisation.
UNOPTIMISED = ("cli", "plot", "test_docs.py", "test_bad_input.py")

# A test's own jit compiles with the options of igeom's eager calls.
os.environ.setdefault(
    "XLA_FLAGS", " ".join(f"--{name}={str(on).lower()}" for name, on in COMPILER_OPTIONS.items())
)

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


@pytest.fixture(autouse=True, scope="module")
def compiler(request):
    """Nothing compiled for one kind of test is kept for the other, and memory maps are freed."""
    quick = not set(request.path.parts).isdisjoint(UNOPTIMISED)
    if quick != jax.config.read("jax_disable_most_optimizations") or memory_maps() > 30_000:
        jax.clear_caches()
        jax.config.update("jax_disable_most_optimizations", quick)


def memory_maps():
    """Each compiled function holds hundreds, and Linux allows a process 65,530."""
    maps = Path("/proc/self/maps")
    return len(maps.read_bytes().splitlines()) if maps.exists() else 0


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
