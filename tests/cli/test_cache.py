import os
import subprocess
import sys

import jax
import pytest

from igeom.cli import cache


@pytest.mark.slow
def test_a_remembered_or_damaged_cache_changes_nothing(tmp_path):
    def run():
        command = [sys.executable, "-m", "igeom", "mete", "--S", "9", "--N", "90", "--json"]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        assert not done.stderr
        return done.stdout

    first = run()
    assert (tmp_path / "igeom").stat().st_mode & 0o777 == 0o700
    largest = max((tmp_path / "igeom").iterdir(), key=lambda entry: entry.stat().st_size)
    assert run() == first
    for length in 0, 500:
        largest.write_bytes(largest.read_bytes()[:length])
        assert run() == first
        assert largest.stat().st_size > 500


def test_a_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    (tmp_path / "igeom").mkdir()
    (tmp_path / "igeom").chmod(0o777)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.switch_on()
    assert not jax.config.jax_compilation_cache_dir
