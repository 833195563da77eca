"""--zone cuts periods by a zone's clocks, and reads times without an offset by them too."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from command import json_of, refusal, run, written
from four_rows import FRAME

#: In Tokyo, the first two are on 1 March and the last two on 2 March. In UTC, three are on 1 March.
TOKYO = pd.to_datetime(
    ["2026-03-01 09:00", "2026-03-01 23:59", "2026-03-02 00:00", "2026-03-02 23:00"]
).tz_localize("Asia/Tokyo")
TOKYO_DAYS = {"2026-03-01T00:00:00+09:00": 2, "2026-03-02T00:00:00+09:00": 2}


def saved(times, name="rows.csv"):
    rows = pd.DataFrame({"label": np.arange(len(times)) % 2, "score": 0.5, "t": times})
    if name.endswith(".csv"):
        rows.to_csv(name, index=False)
    else:
        rows.to_parquet(name)
    return name


def rows_by_period(name, *flags):
    return {row["time"]: row["n"] for row in json_of(name, "--time", "t", *flags)["by_time"]}


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00", "+0900", "+9"])
def test_days_are_those_of_the_zone(zone):
    assert rows_by_period(saved(TOKYO), "--zone", zone) == TOKYO_DAYS


@pytest.mark.parametrize("flags", [[], ["--zone", "UTC"], ["--zone", "+00:00"]])
def test_days_are_otherwise_those_of_utc(flags):
    expected = {"2026-03-01T00:00:00Z": 3, "2026-03-02T00:00:00Z": 1}
    assert rows_by_period(saved(TOKYO), *flags) == expected


@pytest.mark.parametrize(
    ("shown_in", "spelling", "needs_flag"),
    [
        ("Asia/Tokyo", "%Y-%m-%d %H:%M", False),
        ("Asia/Tokyo", "%Y-%m-%d", False),
        ("Asia/Tokyo", "%Y%m%dT%H%M%S", False),
        ("Asia/Tokyo", "%d.%m.%Y %H:%M", False),
        ("Asia/Tokyo", "%m/%d/%y %H:%M", True),
        ("UTC", "%Y-%m-%dT%H:%M:%SZ", False),
        ("UTC", "%Y-%m-%dT%H:%M:%SZ", True),
        ("UTC", "%Y-%m-%d %H:%M:%S UTC", False),
        ("America/Lima", "%Y-%m-%d %H:%M:%S%z", False),
        ("America/Lima", "%m/%d/%y %H:%M %z", True),
    ],
)
def test_only_a_time_without_an_offset_is_read_in_the_zone(shown_in, spelling, needs_flag):
    name = saved(TOKYO.tz_convert(shown_in).strftime(spelling))
    flags = ["--time-format", spelling] if needs_flag else []
    assert rows_by_period(name, "--zone", "Asia/Tokyo", *flags) == TOKYO_DAYS


@pytest.mark.parametrize(
    "times",
    [TOKYO, TOKYO.tz_localize(None), TOKYO.date, TOKYO.as_unit("s").astype(np.int64)],
    ids=["with a zone", "without one", "dates", "epoch seconds"],
)
def test_parquets_times_are_read_in_the_same_way(times):
    assert rows_by_period(saved(times, "rows.parquet"), "--zone", "Asia/Tokyo") == TOKYO_DAYS


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", "2026-03-08"),
        ("America/New_York", "2025-11-02"),
        ("Europe/London", "2025-10-26"),
        ("America/Sao_Paulo", "2017-10-15"),  # This day had no midnight.
        ("America/Sao_Paulo", "2018-02-18"),
        ("Australia/Adelaide", "2026-04-05"),  # Its hours start at half past those of UTC.
    ],
)
@pytest.mark.parametrize(
    ("every", "period_of"),
    [
        ("1h", lambda time: (time.date(), time.hour, time.utcoffset())),
        ("6h", lambda time: (time.date(), time.hour // 6)),
        ("1d", lambda time: time.date()),
    ],
    ids=["1h", "6h", "1d"],
)
def test_periods_follow_the_clocks_through_daylight_saving(zone, day, every, period_of):
    first = (pd.Timestamp(day) - pd.Timedelta(days=1)).tz_localize(zone)
    times = pd.date_range(first, periods=3 * 96, freq="15min")
    starts = {}
    for time in times:
        starts.setdefault(period_of(time), time.isoformat())
    expected = Counter(starts[period_of(time)] for time in times)
    found = rows_by_period(saved(times.tz_convert("UTC")), "--zone", zone, "--every", every)
    assert list(found.items()) == list(expected.items())


def test_clock_times_keep_their_hour_when_the_clocks_change():
    name = saved(["2026-03-08 01:30", "2026-03-08 03:30"])
    assert list(rows_by_period(name, "--zone", "America/New_York", "--every", "1h")) == [
        "2026-03-08T01:00:00-05:00",
        "2026-03-08T03:00:00-04:00",
    ]


def test_weeks_and_months_start_at_the_zones_midnight():
    name = saved(["2026-03-30T03:59:00Z", "2026-04-01T03:59:00Z", "2026-04-01T04:00:00Z"])
    flags = "--zone", "America/New_York", "--every"
    assert rows_by_period(name, *flags, "1mo") == {
        "2026-03-01T00:00:00-05:00": 2,
        "2026-04-01T00:00:00-04:00": 1,
    }
    assert rows_by_period(name, *flags, "1w", "--week-start", "monday") == {
        "2026-03-23T00:00:00-04:00": 1,
        "2026-03-30T00:00:00-04:00": 2,
    }


def test_an_empty_row_stays_empty():
    name = written("label,score,t\n0,.1,2026-03-01\n,,\n1,.2,2026-03-01\n")
    assert rows_by_period(name, "--zone", "Asia/Tokyo") == {"2026-03-01T00:00:00+09:00": 2}


def test_the_report_says_how_times_are_read():
    flags = saved(TOKYO), "--time", "t", "--zone", "-0500"
    assert json_of(*flags)["read"]["zone"] == "-05:00"
    words = " ".join(run("report", *flags).stdout.split())
    assert "in UTC-05:00; a time without an offset is taken to be in that zone." in words


def test_saved_states_keep_their_zone_and_merge_only_with_the_same():
    flags = "report", saved(TOKYO), "--time", "t"
    run(*flags, "--zone", "Asia/Tokyo", "--save", "a")
    run(*flags, "--zone", "Asia/Tokyo", "--save", "b")
    run(*flags, "--save", "utc")
    run("merge", "a", "b", "-o", "both")
    periods = json_of("both", command="show")["by_time"]
    assert {row["time"]: row["n"] for row in periods} == dict.fromkeys(TOKYO_DAYS, 4)
    message = refusal("merge", "a", "utc", "-o", "mixed")
    assert "utc: its periods are in UTC, but those of the others are in Asia/Tokyo" in message


@pytest.mark.parametrize("zone", ["Tokyo", "Asia", "+25:00", "../zone", ""])
def test_an_unknown_zone_is_refused(zone):
    assert "is no time zone" in refusal("report", saved(TOKYO), "--time", "t", "--zone", zone)


def test_a_zone_needs_times():
    FRAME.to_csv("rows.csv")
    assert "--zone needs --time" in refusal("report", "rows.csv", "--zone", "Asia/Tokyo")
