"""Timing, memory and reporting. It needs only the standard library, so peers can import it."""

import os
import platform
import subprocess
import sys
import time


def finish(result):
    if "jax" in sys.modules:
        sys.modules["jax"].block_until_ready(result)
    return result


def timed(job, seconds=2.0):
    """The time of the first call, the median time of later ones, and the result."""

    def once():
        start = time.perf_counter()
        result = finish(job())
        return time.perf_counter() - start, result

    first, result = once()
    later = [once()[0]]
    while sum(later) < seconds and len(later) < 1000:
        later.append(once()[0])
    return first, sorted(later)[len(later) // 2], result


def wall_time(*command, environment=None):
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, env=environment, check=True)
    return time.perf_counter() - start


def peak_memory(code):
    """In bytes. A small process starts the job, since a child inherits its parent's peak."""
    starter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    output = subprocess.check_output([sys.executable, "-c", starter, sys.executable, "-c", code])
    return int(output.split()[-1]) * (1 if sys.platform == "darwin" else 1024)


def bare_jax():
    """The time of a process that imports JAX and adds two numbers."""
    code = "import jax.numpy as jnp; print(jnp.add(1.0, 2.0))"
    return sorted(wall_time(sys.executable, "-c", code) for _ in range(3))[1]


def duration(seconds):
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} us"


def heading(title):
    import jax

    machine = f"{os.cpu_count()} cores ({platform.machine()}), {jax.devices()[0].device_kind}"
    print(f"\n{title}: {machine}, Python {platform.python_version()}, JAX {jax.__version__}")


def report(what, value, *, at_least=None, at_most=None, unit="x"):
    """Print a figure beside its target, and whether it meets it."""
    met = value >= at_least if at_most is None else value <= at_most
    target = f">= {at_least:g}" if at_most is None else f"<= {at_most:g}"
    print(f"  {what:<60} {value:>9.4g} {unit:<3} target {target:<9} {'met' if met else 'MISSED'}")


def times(what, first, warm):
    print(f"  {what:<60} {duration(warm):>13} first call {duration(first)}")
