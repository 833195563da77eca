"""Saving to a file is atomic, and a wrong path or a wrong file is refused."""

import os
import signal
import subprocess
import sys
import tracemalloc

import pytest

import streamauc
from streamauc import BinaryAccumulator, SavedStateError

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")
ACC = BinaryAccumulator().update([0, 1], [0.1, 0.2])


def test_a_save_replaces_the_file_and_leaves_no_other(tmp_path):
    BinaryAccumulator().save(tmp_path / "state")
    ACC.save(str(tmp_path / "state"))
    assert streamauc.load(tmp_path / "state") == ACC
    assert os.listdir(tmp_path) == ["state"]


@posix_only
def test_saving_over_a_file_keeps_its_mode_and_links_to_it(tmp_path):
    real = tmp_path / "real"
    link = tmp_path / "link"
    real.touch(mode=0o600)
    link.symlink_to(real)
    ACC.save(link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    assert streamauc.load(real) == ACC


@posix_only
@pytest.mark.parametrize(
    "on_limit",
    [
        pytest.param("SIG_IGN", id="write fails"),
        pytest.param("SIG_DFL", id="process dies", marks=pytest.mark.slow),
    ],
)
def test_a_save_that_stops_halfway_leaves_the_old_state(tmp_path, on_limit):
    script = f"""
import resource, signal, streamauc
acc = streamauc.BinaryAccumulator().update([1] * 1000, range(1000))
signal.signal(signal.SIGXFSZ, signal.{on_limit})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
acc.save("state")
"""
    ACC.save(tmp_path / "state")
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert streamauc.load(tmp_path / "state") == ACC
    if on_limit == "SIG_IGN":
        assert b"File too large: 'state'" in run.stderr
        assert os.listdir(tmp_path) == ["state"]
    else:
        assert run.returncode == -signal.SIGXFSZ


def test_bad_paths_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.+state"):
        ACC.save(tmp_path / "nowhere" / "state")
    with pytest.raises(OSError, match="not a regular file"):
        ACC.save(tmp_path)
    with pytest.raises(TypeError, match="from_bytes"):
        streamauc.load(ACC.to_bytes())
    with pytest.raises(TypeError, match=r"streamauc\.load"):
        streamauc.from_bytes("state")


@pytest.mark.parametrize("start", [b"PAR1", ACC.to_bytes()], ids=["foreign", "overlong"])
def test_a_large_wrong_file_is_refused_by_name_without_being_read(tmp_path, start):
    with open(tmp_path / "large", "wb") as file:
        file.write(start)
        file.truncate(200_000_000)
    tracemalloc.start()
    with pytest.raises(SavedStateError, match="large: "):
        streamauc.load(tmp_path / "large")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
