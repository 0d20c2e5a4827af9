import os
import subprocess
import sys

import pytest

from igeom.cli import cache


@pytest.mark.slow
def test_a_remembered_or_damaged_cache_changes_nothing(tmp_path):
    def run():
        command = [sys.executable, "-m", "igeom", "mete", "--S", "9", "--N", "90", "--json"]
        return subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)})

    first = run()
    assert (tmp_path / "igeom").stat().st_mode & 0o777 == 0o700
    (traced,) = (tmp_path / "igeom").glob("*.traced")
    assert run() == first
    traced.write_bytes(traced.read_bytes()[:500])
    assert run() == first


def test_a_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    (tmp_path / "igeom").mkdir()
    (tmp_path / "igeom").chmod(0o777)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.switch_on()
    assert cache._folder is None
