"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from command import figures, refusal, run, written

import streamauc
from streamauc._cli.reading.database import connect

ROWS = "0,0.2\n1,0.3\n0,0.6\n1,0.9\n"
CLEAN = "label,score\n" + ROWS
FRAME = pd.DataFrame({"label": [0, 1, 0, 1], "score": [0.2, 0.3, 0.6, 0.9]})
EXPECTED = streamauc.BinaryAccumulator().update(FRAME.label, FRAME.score)


def state(*arguments, **options):
    run("report", *arguments, "--save", "state", **options)
    return streamauc.load("state")


@pytest.mark.parametrize(
    ("content", "flags", "left_out"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), "", {}),
        (CLEAN.replace(",", ";"), "", {}),
        (CLEAN.replace(",", "\t"), "", {}),
        (CLEAN.replace(",", "\t").replace(".", ","), "--decimal ,", {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "", {}),
        (CLEAN.encode("utf-16"), "--encoding utf-16", {}),
        (FRAME.to_csv(), "", {}),
        (CLEAN.replace("\n", "\r\n", 2), "", {}),
        (CLEAN.replace("\n", "\r\n").replace("\r", "", 2), "", {}),
        (CLEAN.replace("\n", "\n   \n", 3), "", {}),
        (CLEAN + " \n", "", {}),
        (FRAME.to_csv(sep=" ", index_label=False, quoting=2), "", {}),
        (FRAME.to_csv(sep="\t", index_label=False), "", {}),
        ("# " + CLEAN.replace(",", " "), "", {}),
        (CLEAN.replace(",", "  "), "", {}),
        (FRAME.to_csv(sep=" ", index=False, quoting=2), "", {}),
        (CLEAN.replace("\n", ',"a\n').replace(",", "\t"), "--quote=", {}),
        (CLEAN.replace("\n", ',"\n'), "--quote=", {}),
        (CLEAN.replace("\n", ',"a\n1,2,b"\n'), '--quote="', {}),
        (FRAME.assign(text="Sir,\nyes, 2 of them\nor 1,2,3").to_csv(), "", {}),
        (FRAME.assign(text="Sir\nyes, two, thanks").to_csv(index=False), "", {}),
        (FRAME.to_csv(quoting=1), "", {}),
        (ROWS, "--label column0 --score column1", {}),
        ("0,1\n" + ROWS, "--header --label 0 --score 1", {}),
        ("Results for May\n" + CLEAN, "", {"title_lines": 1}),
        ("Results, May\n" + CLEAN, "--skip 1", {"title_lines": 1}),
        (CLEAN.replace("\n", "\n\n") + ",\n", "", {"empty": 1}),
        (" Y True , Y_SCORE \n" + ROWS.replace(",", " , "), "", {}),
        ("Fraud,Risk Score\n" + ROWS, "--label fraud --score risk_score", {}),
        ("label,score\nFalse,2e-1\nTRUE,3E-01\n0.0,.6\n1,+0.9", "", {}),
        (CLEAN + "NA,0.5\n1,nan\nNA,NA\n0,\n", "--drop-missing", {"missing": 4}),
        ("label,prediction,score\n" + ROWS.replace(",", ",0,"), "", {}),
    ],
)
def test_the_clean_files_result(content, flags, left_out):
    assert state(written(content), *flags.split()) == EXPECTED
    counted = figures("rows.csv", *flags.split())["left_out"]
    assert {reason: count for reason, count in counted.items() if count} == left_out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ('label\tscore\ttext\n0\t1\t"a\n1\t2\tb\n0\t3\tc"\n1\t4\td\n', "--quote"),
        ('label,score,text\n0,1,"a\n1,2,b\n0,3,c"\n1,4,d\n', "cell holds rows.*--quote"),
        ('text;label;score\r\na;1;0,1\r\n";0;0,2\r\n";1;0,3\r\nd;0;0,4\r\n', "cell holds rows"),
        (CLEAN + ROWS * 10 + "label,score,city\n" + ROWS.replace("\n", ",x\n"), "line 46"),
        (ROWS, "'column0', 'column1'.*no header"),
        ("a,b\n" + ROWS, "--label. The columns are 'a', 'b'"),
        ("Results, May\n" + CLEAN, "title.*--skip 1$"),
        ("Results,,\nof May,,\n" + FRAME.to_csv(), "title.*--skip 2$"),
        ("truth,model\n" + CLEAN, "upper row of the header; pass --skip 1$"),
        ("label,score\nint,float\n" + ROWS, "second row of the header"),
        (CLEAN.replace(",", ":"), "--delimiter"),
        ("label,score,prob\n" + ROWS.replace("\n", ",1\n"), "with --score"),
        (CLEAN + "1,NA\n", "row 5, column 'score'.*--drop-missing"),
        (CLEAN + "1,high\n", "row 5, column 'score': 'high' is no number"),
        (CLEAN + '1,"0,5"\n', "--decimal ,"),
        ("label;score\n0;0,5\n1;1.234\n", r"row 2.*--decimal \."),
        (CLEAN + "1,9007199254740993\n", r"past 2\^53"),
        (CLEAN + "1,1e999\n", "too large"),
        (CLEAN + ",\n0.7,0.5\n", "0.7 at row 6"),
        (CLEAN + "#1,0.5\n", "'#1' at row 5"),
        (CLEAN + "1,0.5,3\n", "Line: 6"),
        ("label,score\ncat,0.1\ndog,0.2\n", "--pos-label"),
        (CLEAN.encode("utf-16"), "--encoding"),
    ],
)
def test_a_message_that_names_the_cause(content, cause):
    assert re.search(cause, refusal("report", written(content)))


def test_every_format_from_a_file_a_glob_or_a_pipe():
    FRAME.to_parquet("a.parquet")
    FRAME.assign(label=FRAME.label > 0, score=map_decimal(FRAME.score)).to_parquet("b.parquet")
    FRAME.to_json("a.jsonl", orient="records", lines=True)
    FRAME.to_json("a.jsonl.gz", orient="records", lines=True)
    written(gzip.compress(CLEAN.encode()), "a.csv.gz")
    for name in ("a.parquet", "b.parquet", "a.jsonl", "a.csv.gz", written(CLEAN, "it's [1]*.csv")):
        assert state(name) == state("-", input=Path(name).read_bytes()) == EXPECTED
    assert state("a.jsonl.gz") == EXPECTED
    FRAME[:1].to_csv("part-1.tsv", sep="\t")
    FRAME[1:][["score", "label"]].to_csv("part-2.csv", index=False)
    assert state("part-*") == EXPECTED
    assert "twice" in refusal("report", "part-*", "part-1.tsv")
    assert "missing" in refusal(
        "report", written('{"label":1,"score":1}\n{"y":0,"s":2}', "b.jsonl")
    )
    assert "no file 'max_buckets.csv'" in refusal("report", "max_buckets.csv")
    assert "cannot be read" in refusal("report", written(CLEAN, "c.parquet"))


@pytest.mark.parametrize("codec", ["gz", "zst"])
@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_compressed_file_is_read_whole_or_refused(kind, codec):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"label": random.integers(0, 2, 60_000), "score": random.random(60_000)})
    text = rows.to_csv() if kind == "csv" else rows.to_json(orient="records", lines=True)
    # Parallel compressors write several members, one after the other.
    halves = text[: len(text) // 2], text[len(text) // 2 :]
    packer = pa.Codec({"gz": "gzip", "zst": "zstd"}[codec])
    whole = b"".join(packer.compress(half.encode(), asbytes=True) for half in halves)
    name = f"rows.{kind}.{codec}"
    assert figures(written(whole, name))["n"] == 60_000
    for size in (len(whole) * 2 // 5, len(whole) - 3):
        assert "cut short" in refusal("report", written(whole[:size], name))
    assert "cut short" in run("report", "-", input=whole[:-9999], status=2).stderr
    scores = written("0.5\n" * 60_000, "scores.csv")
    assert "cut short" in refusal("report", scores, "--label-file", name)


def map_decimal(values):
    return [Decimal(str(value)) for value in values]


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_what_first_appears_at_row_five_million_is_not_misread(name):
    line = "{},{}\n" if name.endswith("csv") else '{{"label":{},"score":{}}}\n'
    start = "label,score\n" * name.endswith("csv") + line.format(0, 1) * 4_999_999
    assert figures(written(start + line.format(1, 1.25), name))["auc"] == 1
    assert "row 5,000,000" in refusal("report", written(start + line.format(1, '"oops"'), name))


@pytest.mark.parametrize(
    ("spelling", "flags"),
    [
        *((s, []) for s in ("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT01:00:00+01:00", "%d.%m.%Y")),
        *((s, []) for s in ("%d %b %Y", "%B %d, %Y", "s", "native")),
        *((s, ["--time-format", s]) for s in ("%d/%m/%Y", "%m/%d/%y", "%Y%m%d", "%d-%b-%y", "ms")),
    ],
)
def test_dates(spelling, flags):
    days = pd.to_datetime(["2024-02-01"] * 2 + ["2024-03-01"] * 2)
    if spelling == "native":
        FRAME.assign(t=days).to_parquet(name := "rows.parquet")
    else:
        column = (
            days.as_unit(spelling).astype(np.int64)
            if "%" not in spelling
            else days.strftime(spelling)
        )
        FRAME.assign(t=column).to_csv(name := "rows.csv")
    periods = figures(name, "--time", "t", "--every", "1d", *flags)["by_time"]
    assert [row["time"] for row in periods] == ["2024-02-01T00:00:00Z", "2024-03-01T00:00:00Z"]
    if flags:
        assert "--time-format" in refusal("report", name, "--time", "t")


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y %H:%M", "%d-%m-%Y"])
def test_dates_that_fit_one_order_only(spelling):
    days = pd.to_datetime(["2015-10-01"] * 3 + ["2015-10-27"]).strftime(spelling)
    FRAME.assign(t=days).to_csv("rows.csv")
    found = figures("rows.csv", "--time", "t")
    assert [row["time"][:10] for row in found["by_time"]] == ["2015-10-01", "2015-10-27"]
    assert found["read"]["time_format"] == spelling
    FRAME.assign(t=days)[:3].to_csv("rows.csv")
    assert f"--time-format '{spelling}'" in refusal("report", "rows.csv", "--time", "t")


@pytest.mark.parametrize("untidy", ["  \n", "0,0.2\r\n"])
def test_an_untidy_line_far_down_loses_and_repeats_no_row(untidy):
    rows = [f"{n % 2},{n % 1001}\n" for n in range(1_500_000)]
    lines = ["label,score\n", *rows[:-9], untidy, *rows[-9:]]
    clean = "".join(line.strip() + "\n" for line in lines if line.strip())
    assert state(written("".join(lines))) == state(written(clean))


def test_duckdb_downloads_nothing():
    query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    with connect() as connection:
        assert connection.sql(query).fetchall() == [("false",)] * 2


def test_a_folders_name_adds_a_column_but_never_replaces_one():
    for folder in ("score=0.5", "city=Rome"):
        Path(folder).mkdir()
        FRAME.to_parquet(f"{folder}/a.parquet")
    FRAME.to_csv("score=0.5/a.csv")
    FRAME.to_json("score=0.5/a.jsonl", orient="records", lines=True)
    assert all(state(path) == EXPECTED for path in Path("score=0.5").iterdir())
    assert state("city=Rome/a.parquet", "--by", "city")["Rome"] == EXPECTED
    FRAME.assign(g=[1.5, 1.5, 1.5, np.nan]).to_parquet("nan.parquet")
    assert list(state("nan.parquet", "--by", "g")) == ["", "1.5"]
