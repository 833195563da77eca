"""Every format is read, whether it comes as a file, a glob or a stream."""

import gzip
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from command import json_of, refusal, run, written
from four_rows import CLEAN, EXPECTED, FRAME, saved_state

from streamauc._cli.reading import database


def test_every_format_is_read_from_a_file_or_a_pipe():
    FRAME.to_parquet("a.parquet")
    decimals = [Decimal(str(score)) for score in FRAME.score]
    FRAME.assign(label=FRAME.label > 0, score=decimals).to_parquet("b.parquet")
    FRAME.to_json("a.jsonl", orient="records", lines=True)
    written(gzip.compress(CLEAN.encode()), "a.csv.gz")
    written(CLEAN, "it's [1]*.csv")
    for name in ("a.parquet", "b.parquet", "a.jsonl", "a.csv.gz", "it's [1]*.csv"):
        assert saved_state(name) == EXPECTED
        assert saved_state("-", input=Path(name).read_bytes()) == EXPECTED


def test_the_files_of_a_glob_count_as_one():
    FRAME[:1].to_csv("part-1.tsv", sep="\t")
    FRAME[1:][["score", "label"]].to_csv("part-2.csv", index=False)
    assert saved_state("part-*") == EXPECTED
    assert "named twice" in refusal("report", "part-*", "part-1.tsv")


def test_files_with_other_columns_do_not_count_as_one():
    other = written(CLEAN.replace("score", "prob"), "other.csv")
    assert "other.csv has other label or score columns" in refusal("report", written(CLEAN), other)


def test_a_json_row_with_other_fields_is_not_taken_for_an_empty_one():
    name = written('{"label":1,"score":1}\n{"y":0,"s":2}', "rows.jsonl")
    assert "row 2, column 'label': the value is missing" in refusal("report", name)


def test_a_file_that_is_not_what_its_name_says_is_refused():
    message = refusal("report", written(CLEAN, "rows.parquet"))
    assert "rows.parquet cannot be read" in message
    assert "pass --format" in message


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("csv.gz", "gzip"),
        ("jsonl.zst", "zstd"),
        pytest.param("csv.zst", "zstd", marks=pytest.mark.slow),
        pytest.param("jsonl.gz", "gzip", marks=pytest.mark.slow),
    ],
)
def test_a_compressed_file_is_read_whole_or_refused(suffix, codec):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"label": random.integers(0, 2, 60_000), "score": random.random(60_000)})
    text = rows.to_csv() if "csv" in suffix else rows.to_json(orient="records", lines=True)
    # Parallel compressors write several members, one after the other.
    halves = text[: len(text) // 2], text[len(text) // 2 :]
    packer = pa.Codec(codec, compression_level=1)
    whole = b"".join(packer.compress(half.encode(), asbytes=True) for half in halves)
    name = f"rows.{suffix}"
    assert json_of(written(whole, name))["n"] == 60_000

    for size in (len(whole) * 2 // 5, len(whole) - 3):
        assert "cut short" in refusal("report", written(whole[:size], name))
    assert "cut short" in run("report", "-", input=whole[:-9999], status=2).stderr
    scores = written("0.5\n" * 60_000, "scores.csv")
    assert "cut short" in refusal("report", scores, "--label-file", name)


@pytest.mark.parametrize("rows", [50_000, pytest.param(5_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "header", "line"),
    [("rows.csv", "label,score\n", "{},{}\n"), ("rows.jsonl", "", '{{"label":{},"score":{}}}\n')],
    ids=["csv", "jsonl"],
)
def test_what_first_appears_in_the_last_row_is_not_misread(name, header, line, rows):
    integers = header + line.format(0, 1) * (rows - 1)
    assert json_of(written(integers + line.format(1, 1.25), name))["auc"] == 1
    assert f"row {rows:,}" in refusal("report", written(integers + line.format(1, '"oops"'), name))


def test_a_folders_name_adds_a_column():
    Path("city=Rome").mkdir()
    FRAME.to_parquet("city=Rome/a.parquet")
    assert saved_state("city=Rome/a.parquet", "--by", "city")["Rome"] == EXPECTED


def test_a_folders_name_never_replaces_a_column():
    Path("score=0.5").mkdir()
    FRAME.to_parquet("score=0.5/a.parquet")
    FRAME.to_csv("score=0.5/a.csv")
    FRAME.to_json("score=0.5/a.jsonl", orient="records", lines=True)
    for suffix in ("parquet", "csv", "jsonl"):
        assert saved_state(f"score=0.5/a.{suffix}") == EXPECTED


def test_duckdb_downloads_nothing():
    query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    with database.connect() as connection:
        assert connection.sql(query).fetchall() == [("false",), ("false",)]


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_feather_is_read_from_a_file_or_a_pipe(writer):
    rows = FRAME.assign(city=pd.Categorical(["Rome"] * 4), note="a note of more than 12 bytes")
    if writer == "pandas":
        rows.to_feather("rows.feather", chunksize=3)
    else:
        pl.from_pandas(rows).write_ipc("rows.feather", compression="zstd")
    content = Path("rows.feather").read_bytes()
    assert saved_state("rows.feather", "--by", "city")["Rome"] == EXPECTED
    assert saved_state("-", input=content) == EXPECTED
    assert "as Feather" in refusal("report", written(content[:-20], "rows.feather"))


@pytest.mark.parametrize("kind", ["feather", "parquet", "xlsx", "npz"])
def test_a_binary_file_with_another_name_is_told_its_format(kind):
    FRAME.to_feather("rows.feather")
    FRAME.to_parquet("rows.parquet")
    FRAME.to_excel("rows.xlsx")
    np.savez("rows.npz", **FRAME)
    name = Path(f"rows.{kind}").rename("rows.dat")
    assert refusal("report", name).endswith(f"is not text; pass --format {kind}\n")
    assert saved_state(name, "--format", kind) == EXPECTED
