"""A log that is renamed, compressed or rewritten, while `watch` runs, lags or is stopped."""

import contextlib
import gzip
import os
import shutil
import signal
import time
from pathlib import Path
from unittest import mock

import pytest
from command import run
from watching import (
    CHECKPOINT,
    append,
    assert_checkpoint_has,
    row_lines,
    wait_for,
    watch_once,
    watch_process,
)

from streamauc._cli.watching.sources import lines, rotation

FLAGS = ("--size=30000", CHECKPOINT)


def rotate_by_number():
    """Rotate as logrotate does, so that log.1 is the newest of the old files."""
    for number in range(9, 0, -1):
        for ending in ("", ".gz"):
            if os.path.exists(f"log.{number}{ending}"):
                os.rename(f"log.{number}{ending}", f"log.{number + 1}{ending}")
    os.rename("log", "log.1")


def rotate_by_date():
    day = len(os.listdir()) + 8
    os.rename("log", f"log-202401{day:02}")


def rotate_and_compress():
    rotate_by_number()
    Path("log.1.gz").write_bytes(gzip.compress(Path("log.1").read_bytes()))
    shutil.copystat("log.1", "log.1.gz")
    os.remove("log.1")


each_rotation = pytest.mark.parametrize(
    "rotate", [rotate_by_number, rotate_by_date, rotate_and_compress]
)


def set_modified(name, seconds):
    os.utime(name, (seconds, seconds))


# While `watch` is stopped.


@each_rotation
@pytest.mark.parametrize("read_before", [0, 100])
def test_rotations_while_it_is_stopped_lose_no_row(rotate, read_before):
    # This file is rotated before the first start, so it is not to be read.
    append(row_lines(20_000, 20_100))
    set_modified("log", 1e9)
    rotate()

    append(row_lines(0, read_before))
    set_modified("log", 1.1e9)
    watch_once(*FLAGS)
    append(row_lines(read_before, 200))
    for start in (200, 400, 600):
        rotate()
        append(row_lines(start, start + 200))
    assert "Warning" not in watch_once(*FLAGS).notes
    assert_checkpoint_has(800)


def test_a_restart_before_the_new_file_exists_reads_the_rest_of_the_old():
    append(row_lines(0, 100))
    watch_once(*FLAGS)
    append(row_lines(100, 200))
    rotate_by_number()
    watch_once(*FLAGS)
    assert_checkpoint_has(200)


def test_an_old_file_that_is_gone_is_told_of_and_later_ones_are_read():
    append(row_lines(0, 100))
    set_modified("log", 1e9)
    watch_once(*FLAGS)
    append(row_lines(5000, 5100))
    rotate_by_number()
    append(row_lines(100, 200))
    rotate_by_number()
    append(row_lines(200, 300))
    os.remove("log.2")
    assert "rows after its line 100 were lost" in watch_once(*FLAGS).notes
    assert_checkpoint_has(300)


def test_copytruncate_reads_the_copy_and_says_what_was_lost():
    append(row_lines(0, 100))
    watch_once(*FLAGS)
    append(row_lines(100, 200))
    shutil.copy("log", "log.1")
    Path("log").write_text(row_lines(200, 250))
    assert "were lost" in watch_once(*FLAGS).notes
    assert_checkpoint_has(250)


def test_a_copy_that_was_read_past_is_not_read_again():
    append(row_lines(0, 200))
    set_modified("log", 1e9)
    watch_once(*FLAGS)
    Path("log.1").write_text(row_lines(0, 100))
    Path("log").write_text(row_lines(200, 250))
    assert "were lost" in watch_once(*FLAGS).notes
    assert_checkpoint_has(250)


def test_other_logs_in_the_folder_are_left_alone():
    append(row_lines(0, 100))
    watch_once(*FLAGS)
    rotate_by_number()
    for name in ("log2", "log2.1", "log.out", "log-other.1"):
        append(row_lines(5000, 5100), name)
    append(row_lines(100, 200))
    watch_once(*FLAGS)
    assert_checkpoint_has(200)


def test_files_that_all_start_with_one_line_are_all_read():
    append(row_lines(0, 1))
    watch_once(*FLAGS)
    for start in (100, 200, 300):
        rotate_by_number()
        append(row_lines(0, 1) + row_lines(start, start + 100))
    assert watch_once(*FLAGS).summary["predictions"] == 1 + 3 * 101


def test_another_file_is_read_from_its_start_and_its_neighbours_are_not():
    for day in range(3):
        append(row_lines(100 * day, 100 * day + 100), f"day{day}")
    run("watch", "day0", "--no-follow", *FLAGS)
    assert "not the file of the checkpoint" in run("watch", "day1", "--no-follow", *FLAGS).stderr
    assert_checkpoint_has(200)


# While the log is followed. These tests call the source itself, so they need no process or wait.


@pytest.fixture
def follow(monkeypatch):
    """Give a function that opens the log to follow it, from a position if there is one."""
    monkeypatch.setattr(lines, "_WAIT", 0)
    with contextlib.ExitStack() as stack:

        def open_log(position=None):
            source = lines.open_lines("log", True, position or {}, excluded=())
            return stack.enter_context(contextlib.closing(source))

        yield open_log


def read_all(source):
    """Return the text that a source has. A read may give nothing as it goes to the next file."""
    return "".join(line.decode() + "\n" for _ in range(20) for line in source.read())


@each_rotation
def test_rotations_while_it_is_behind_lose_no_line(follow, rotate, capsys):
    append(row_lines(0, 100))
    source = follow()
    assert read_all(source) == row_lines(0, 100)
    append(row_lines(100, 1000))
    for start in (1000, 2000, 3000):
        rotate()
        append(row_lines(start, start + 1000))
    assert read_all(source) == row_lines(100, 4000)
    assert read_all(follow(source.position())) == ""
    assert capsys.readouterr().err == ""


def test_a_position_in_a_renamed_file_goes_on_there(follow, capsys):
    append(row_lines(0, 3000))
    source = follow()
    lines_read = len(list(source.read()))
    assert 0 < lines_read < 3000
    os.rename("log", "yesterday")
    append(row_lines(3000, 3100))
    assert read_all(follow(source.position())) == row_lines(lines_read, 3100)
    assert capsys.readouterr().err == ""


def test_a_writer_may_stay_on_the_old_file_until_it_starts_the_new(follow):
    append(row_lines(0, 100))
    source = follow()
    read_all(source)
    os.rename("log", "old")
    Path("log").touch()
    assert read_all(source) == ""
    append(row_lines(100, 200), "old")
    assert read_all(source) == row_lines(100, 200)
    append(row_lines(200, 300))
    assert read_all(source) == row_lines(200, 300)
    assert read_all(follow(source.position())) == ""


def test_a_file_that_is_rewritten_is_read_from_its_start_with_a_warning(follow, capsys):
    append(row_lines(0, 100))
    source = follow()
    read_all(source)
    Path("log").write_text(row_lines(100, 300))
    assert read_all(source) == row_lines(100, 300)
    assert capsys.readouterr().err.count("were lost") == 1


def test_a_file_that_is_replaced_by_a_longer_copy_repeats_no_line(follow):
    append(row_lines(0, 100))
    source = follow()
    read_all(source)
    append(row_lines(0, 300), ".new")
    os.replace(".new", "log")
    assert read_all(source) == row_lines(100, 300)


def test_a_rotated_file_gives_its_last_line_without_a_line_end(follow):
    append(row_lines(0, 100).rstrip())
    source = follow()
    rotate_by_number()
    append(row_lines(100, 200))
    assert read_all(source) == row_lines(0, 200)


def test_lines_that_reach_the_old_file_during_the_search_for_the_next_are_read(follow):
    append(row_lines(0, 100))
    source = follow()
    read_all(source)
    rotate_by_number()
    append(row_lines(200, 300))

    def write_late(*_):
        append(row_lines(100, 200), "log.1")

    with mock.patch.object(rotation.LogFolder, "find_next", write_late):
        assert list(source.read()) == []
    assert read_all(source) == row_lines(100, 300)


def test_a_file_that_is_removed_while_it_is_read_is_finished_and_told_of(follow, capsys):
    append(row_lines(0, 100))
    source = follow()
    os.remove("log")
    append(row_lines(100, 200))
    assert read_all(source) == row_lines(0, 200)
    assert "was removed while it was being read" in capsys.readouterr().err


def test_a_finished_file_is_not_read_again_when_it_is_touched(follow):
    append(row_lines(0, 100))
    source = follow()
    rotate_by_number()
    append(row_lines(100, 200))
    assert read_all(source) == row_lines(0, 200)
    rotate_by_number()
    set_modified("log.2", time.time() + 60)
    append(row_lines(200, 300))
    assert read_all(follow(source.position())) == row_lines(200, 300)


@pytest.mark.parametrize("rotate", [rotate_by_number, rotate_by_date])
def test_files_with_the_same_time_are_ordered_by_their_names(follow, rotate):
    append(row_lines(0, 100))
    source = follow()
    for start in (100, 200, 300):
        set_modified("log", 1e9)
        rotate()
        append(row_lines(start, start + 100))
    assert read_all(source) == row_lines(0, 400)


def test_a_file_that_is_half_compressed_is_read_once(follow):
    append(row_lines(0, 100))
    source = follow()
    for start in (100, 200):
        rotate_by_number()
        append(row_lines(start, start + 100))
    Path("log.1.gz").write_bytes(gzip.compress(row_lines(100, 150).encode()))
    set_modified("log.1.gz", time.time() + 60)
    assert read_all(source) == row_lines(0, 300)


# With a real process.


@pytest.mark.slow
@each_rotation
def test_rotations_while_the_process_is_paused_lose_no_row(rotate):
    append(row_lines(0, 100))
    with watch_process("log", *FLAGS, "--checkpoint-every=1h") as process:
        wait_for(process, predictions=100)
        process.send_signal(signal.SIGSTOP)
        append(row_lines(100, 1000))
        for start in (1000, 2000, 3000):
            rotate()
            append(row_lines(start, start + 1000))
        process.send_signal(signal.SIGCONT)
        wait_for(process, predictions=4000)
    watch_once(*FLAGS)
    assert_checkpoint_has(4000)


@pytest.mark.slow
def test_a_kill_in_a_renamed_file_goes_on_there():
    append(row_lines(0, 25_000))
    with watch_process("log", *FLAGS) as process:
        wait_for(process, predictions=1)
        os.rename("log", "yesterday")
        append(row_lines(25_000, 30_000))
    assert watch_once(*FLAGS).notes == ""
    assert_checkpoint_has(30_000)
