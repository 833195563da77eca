"""A log that is renamed, compressed or rewritten, while `watch` runs, lags or is stopped."""

import gzip
import os
import shutil
import signal
from pathlib import Path

import pytest
from command import run
from watching import append, first_report, holds, last_report, lines, once, watching

FLAGS = "--size", "30000", "--checkpoint", "state"


def rotate_by_number():
    """As logrotate does: log.1 is the newest."""
    for number in range(9, 0, -1):
        for ending in ("", ".gz"):
            if os.path.exists(f"log.{number}{ending}"):
                os.rename(f"log.{number}{ending}", f"log.{number + 1}{ending}")
    os.rename("log", "log.1")


def rotate_by_date():
    os.rename("log", f"log-202401{len(os.listdir()) + 8:02}")


def rotate_and_compress():
    rotate_by_number()
    Path("log.1.gz").write_bytes(gzip.compress(Path("log.1").read_bytes()))
    shutil.copystat("log.1", "log.1.gz")
    os.remove("log.1")


ROTATIONS = [rotate_by_number, rotate_by_date, rotate_and_compress]


@pytest.mark.parametrize("rotate", ROTATIONS)
@pytest.mark.parametrize("read_before", [0, 100])
def test_rotations_while_it_is_stopped_lose_no_row(rotate, read_before):
    append(lines(20_000, 20_100))
    os.utime("log", (1e9, 1e9))
    rotate()  # before the first start, so it is not to be read
    append(lines(0, read_before))
    os.utime("log", (1.1e9, 1.1e9))
    once(*FLAGS)
    append(lines(read_before, 1000))
    for start in (1000, 2000, 3000):
        rotate()
        append(lines(start, start + 1000))
    assert "Warning" not in once(*FLAGS)[1]
    assert holds(4000)


@pytest.mark.parametrize("rotate", ROTATIONS)
def test_rotations_while_it_is_behind_lose_no_row(rotate):
    append(lines(0, 100))
    with watching("log", *FLAGS) as process:
        first_report(process, predictions=100)
        process.send_signal(signal.SIGSTOP)
        append(lines(100, 1000))
        for start in (1000, 2000, 3000):
            rotate()
            append(lines(start, start + 1000))
        process.send_signal(signal.SIGCONT)
        first_report(process, predictions=4000)
    once(*FLAGS)
    assert holds(4000)


def test_a_kill_in_a_renamed_file_goes_on_there():
    append(lines(0, 25_000))
    with watching("log", *FLAGS) as process:
        first_report(process, predictions=1)
        os.rename("log", "yesterday")
        append(lines(25_000, 30_000))
    assert once(*FLAGS)[1] == ""
    assert holds(30_000)


def test_a_writer_may_stay_on_the_old_file_until_it_starts_the_new():
    append(lines(0, 100))
    with watching("log", *FLAGS, "--checkpoint-every", "1h") as process:
        first_report(process, predictions=100)
        os.rename("log", "old")
        Path("log").touch()
        append(lines(100, 200), "old")
        first_report(process, predictions=200)
        append(lines(200, 300))
        first_report(process, predictions=300)
    once(*FLAGS)
    assert holds(300)


def test_a_restart_before_the_new_file_exists_reads_the_rest_of_the_old():
    append(lines(0, 100))
    once(*FLAGS)
    append(lines(100, 200))
    rotate_by_number()
    once(*FLAGS)
    assert holds(200)


def test_an_old_file_that_is_gone_is_told_of_and_later_ones_are_read():
    append(lines(0, 100))
    os.utime("log", (1e9, 1e9))
    once(*FLAGS)
    append(lines(5000, 5100))
    rotate_by_number()
    append(lines(100, 200))
    rotate_by_number()
    append(lines(200, 300))
    os.remove("log.2")
    assert "rows after its line 100 were lost" in once(*FLAGS)[1]
    assert holds(300)


def test_copytruncate_reads_the_copy_and_says_what_was_lost():
    append(lines(0, 100))
    once(*FLAGS)
    append(lines(100, 200))
    shutil.copy("log", "log.1")
    Path("log").write_text(lines(200, 250))
    assert "were lost" in once(*FLAGS)[1]
    assert holds(250)


def test_a_copy_that_was_read_past_is_not_read_again():
    append(lines(0, 100))
    early = Path("log").read_text()
    append(lines(100, 200))
    os.utime("log", (1e9, 1e9))
    once(*FLAGS)
    Path("log.1").write_text(early)
    Path("log").write_text(lines(200, 250))
    assert "were lost" in once(*FLAGS)[1]
    assert holds(250)


def test_a_file_that_is_rewritten_while_it_is_followed():
    append(lines(0, 100))
    with open("errors", "w") as errors, watching("log", *FLAGS, stderr=errors) as process:
        first_report(process, predictions=100)
        Path("log").write_text(lines(100, 300))
        first_report(process, predictions=300)
    assert Path("errors").read_text().count("were lost") == 1
    assert holds(300)


def test_a_file_that_is_replaced_by_a_longer_copy_repeats_no_row():
    append(lines(0, 100))
    with watching("log", *FLAGS) as process:
        first_report(process, predictions=100)
        append(lines(0, 300), ".new")
        os.replace(".new", "log")
        first_report(process, predictions=300)
    assert holds(300)


def test_other_logs_in_the_folder_are_left_alone():
    append(lines(0, 100))
    once(*FLAGS)
    rotate_by_number()
    for name in ("log2", "log2.1", "log.out", "log-other.1"):
        append(lines(5000, 5100), name)
    append(lines(100, 200))
    once(*FLAGS)
    assert holds(200)


def test_files_that_all_start_with_one_line_are_all_read():
    append(lines(0, 1))
    once(*FLAGS)
    for start in (100, 200, 300):
        rotate_by_number()
        append(lines(0, 1) + lines(start, start + 100))
    assert last_report(*FLAGS)["predictions"] == 1 + 3 * 101


def test_another_file_is_read_from_its_start_and_its_neighbours_are_not():
    for day in range(3):
        append(lines(100 * day, 100 * day + 100), f"day{day}")
    run("watch", "day0", "--no-follow", *FLAGS)
    assert "not the file of the checkpoint" in run("watch", "day1", "--no-follow", *FLAGS).stderr
    assert holds(200)
