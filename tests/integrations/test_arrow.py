"""`arrow.accumulate` fills an accumulator from any frame, as `update` on its columns would."""

import datetime
import subprocess
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    GroupedAccumulator,
    MulticlassAccumulator,
    MultilabelAccumulator,
)
from streamauc.integrations.arrow import accumulate

ROWS = 1500
random = np.random.default_rng(0)
SCORES = random.dirichlet([1, 1, 1], ROWS)
OTHER_SCORES = random.dirichlet([1, 1, 1], ROWS)
LABELS = (random.random((ROWS, 3)) < SCORES).astype(np.int64)
Y = LABELS[:, 0]
#: These name the classes, and their columns of scores. Some library would parse each.
NAMES = ["^a.*$", 'b.c "d"', "*"]
CLASSES = np.array(NAMES)[LABELS.argmax(axis=1)].tolist()
COUNTRIES = random.choice(np.array(["de", "fr", None]), ROWS).tolist()
USERS = random.integers(0, 50, ROWS)
WEIGHTS = random.integers(0, 4, ROWS)
SECONDS = random.integers(0, 30, ROWS)
THOUSANDTHS = random.integers(0, 1000, ROWS)
TABLE = pa.table(
    {
        "y": Y,
        "flag": Y == 1,
        "holed": pa.array(Y, mask=USERS == 0),
        "labels": LABELS.tolist(),
        "class": CLASSES,
        "category": pa.array(CLASSES).dictionary_encode(),
        "score": SCORES[:, 0],
        **dict(zip(NAMES, SCORES.T, strict=True)),
        "list": SCORES.tolist(),
        "fixed": pa.array(OTHER_SCORES.tolist(), pa.list_(pa.float64(), 3)),
        "decimal": pa.array([Decimal(int(n)) / 1000 for n in THOUSANDTHS], pa.decimal128(4, 3)),
        "w": WEIGHTS,
        "country": COUNTRIES,
        "coded country": pa.array(COUNTRIES).dictionary_encode(),
        "user": USERS,
        "time": pa.array(SECONDS * 10**6, pa.timestamp("us", "Asia/Tokyo")),
    }
)


def written(table, folder):
    """Write a table as two Parquet files of several row groups, and return their paths."""
    paths = [str(folder / f"{number}.parquet") for number in range(2)]
    half = len(table) // 2
    pq.write_table(table[:half], paths[0], row_group_size=400)
    pq.write_table(table[half:], paths[1], row_group_size=400)
    return paths


SOURCES = {
    "pandas": lambda table, _: table.to_pandas().set_axis(range(len(table), 0, -1)),
    "pandas on Arrow": lambda table, _: table.to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda table, _: pl.DataFrame(table),
    "lazy Polars": lambda table, _: pl.DataFrame(table).lazy(),
    "DuckDB": lambda table, folder: duckdb.read_parquet(written(table, folder)),
    "dataset": lambda table, folder: ds.dataset(written(table, folder)),
    "scanner": lambda table, _: ds.dataset(table).scanner(),
    "table": lambda table, _: table,
    "reader": lambda table, _: table.to_reader(max_chunksize=333),
}


@pytest.fixture(params=SOURCES)
def source(request, tmp_path, monkeypatch):
    """A function from an Arrow table to a frame of one library, which takes several batches."""
    monkeypatch.setattr("streamauc.integrations.arrow._BATCH_SCORES", 1200)
    return lambda table: SOURCES[request.param](table, tmp_path)


def models(of=None):
    return ComparisonAccumulator(["old", "new"], of=of)


#: Each has a template, the keywords of `accumulate`, and the arguments of `update` that they mean.
CASES = {
    "bools": (BinaryAccumulator(), {"label": "flag", "score": "*"}, (Y, SCORES[:, 2]), {}),
    "decimals and weights": (
        BinaryAccumulator(),
        {"label": "y", "score": "decimal", "weight": "w"},
        (Y, THOUSANDTHS / 1000, WEIGHTS),
        {},
    ),
    "null labels": (
        BinaryAccumulator(ignore_label=np.nan),
        {"label": "holed", "score": "score"},
        (Y[USERS != 0], SCORES[USERS != 0, 0]),
        {},
    ),
    "scores": (streamauc.ScoreAccumulator(), {"label": None, "score": "y"}, (Y,), {}),
    "classes in columns": (
        MulticlassAccumulator(NAMES),
        {"label": "category", "score": NAMES},
        (CLASSES, SCORES),
        {},
    ),
    "labels in lists": (
        MultilabelAccumulator(3),
        {"label": "labels", "score": "fixed"},
        (LABELS, OTHER_SCORES),
        {},
    ),
    "matrix": (
        streamauc.ConfusionMatrix(),
        {"label": "class", "score": "category"},
        (CLASSES, CLASSES),
        {},
    ),
    "a window of groups": (
        streamauc.TimeWindow(30, 10, of=GroupedAccumulator()),
        {"label": "y", "score": "score", "by": ["country", "coded country", "y"], "time": "time"},
        (Y, SCORES[:, 0]),
        {"groups": (COUNTRIES, COUNTRIES, Y), "timestamp": SECONDS},
    ),
    "models": (
        models(),
        {"label": "y", "score": {"new": "*", "old": "score"}, "cluster": "user"},
        (Y, SCORES[:, ::2]),
        {"clusters": USERS},
    ),
    "models in one list": (
        ComparisonAccumulator(NAMES),
        {"label": "y", "score": "list"},
        (Y, SCORES),
        {},
    ),
    "groups of models of classes": (
        GroupedAccumulator(of=models(MulticlassAccumulator(NAMES))),
        {"label": "class", "score": {"new": "fixed", "old": NAMES}, "by": "country"},
        (CLASSES, {"old": SCORES, "new": OTHER_SCORES}),
        {"groups": COUNTRIES},
    ),
    "models of labels": (
        models(MultilabelAccumulator(3)),
        {"label": "labels", "score": ["list", "fixed"], "cluster": ["user", "y"]},
        (LABELS, {"old": SCORES, "new": OTHER_SCORES}),
        {"clusters": (USERS, Y)},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_result_is_that_of_update(source, name):
    empty, chosen, arguments, options = CASES[name]
    found = accumulate(source(TABLE), empty, **chosen)
    assert found == empty.copy().update(*arguments, **options)
    assert empty.n == 0


def test_the_auc_is_scikit_learns(source):
    found = accumulate(source(TABLE), BinaryAccumulator(), label="y", score="score", weight="w")
    assert found.auc() == pytest.approx(roc_auc_score(Y, SCORES[:, 0], sample_weight=WEIGHTS))


def test_a_frame_with_no_rows_gives_an_empty_accumulator(source):
    empty = MulticlassAccumulator(NAMES)
    assert accumulate(source(TABLE[:0]), empty, label="class", score="list") == empty


def test_a_misspelt_column_is_named_with_the_one_that_was_meant(source):
    with pytest.raises(ValueError, match=r"no column 'Scroe' \(did you mean 'score'\?\).*'flag'"):
        accumulate(source(TABLE), BinaryAccumulator(), label="y", score="Scroe")


def test_a_bad_value_is_named_by_its_column_and_its_row_in_the_whole_frame(source):
    holed = TABLE.append_column("bad", pa.array(SCORES[:, 0], mask=np.arange(ROWS) == 1400))
    cases = [
        (BinaryAccumulator(), "bad"),
        (models(), ["score", "bad"]),
        (MulticlassAccumulator(2), ["score", "bad"]),
    ]
    for empty, score in cases:
        with pytest.raises(streamauc.InputError, match=r"column 'bad' has 1 .* row 1400") as error:
            accumulate(source(holed), empty, label="y", score=score)
        assert error.value.row == 1400


@pytest.mark.parametrize("first_short", [399, 400])
def test_uneven_lists_are_refused_also_where_a_batch_ends(source, first_short):
    lists = [[0.2, 0.3, 0.5]] * first_short + [[0.5, 0.5]] * (ROWS - first_short)
    frame = source(pa.table({"y": Y, "p": lists}))
    with pytest.raises(ValueError, match=r"'p' has lists of unequal lengths|each of the 3 classes"):
        accumulate(frame, MulticlassAccumulator(3), label="y", score="p")


def test_columns_that_are_not_named_are_never_worked_out():
    query = pl.LazyFrame({"y": [0, 1], "p": [0.2, 0.3], "text": ["a", "b"]})
    query = query.with_columns(pl.col("text").cast(pl.Int64))
    relation = duckdb.sql("select range as y, range / 2 as p, error('read') as text from range(2)")
    frame = pd.DataFrame({"y": [0, 1], "p": [0.2, 0.3], "text": [object(), 1]})
    for each in (query, relation, frame):
        assert accumulate(each, BinaryAccumulator(), label="y", score="p").auc() == 1


def test_a_datasets_filter_and_partitions_are_kept(tmp_path):
    pq.write_to_dataset(TABLE.select(["y", "score", "country", "w"]), tmp_path, ["country"])
    dataset = ds.dataset(tmp_path, partitioning="hive").filter(ds.field("w") > 0)
    found = accumulate(dataset, GroupedAccumulator(), label="y", score="score", by="country")
    kept = WEIGHTS > 0
    groups = np.array(COUNTRIES)[kept]
    assert found == GroupedAccumulator().update(Y[kept], SCORES[kept, 0], groups=groups)
    assert dataset.format.default_fragment_scan_options.pre_buffer


def test_pandas_keeps_its_own_sorts_of_key_and_of_name():
    frame = pd.DataFrame({0: [0, 1], 1: [0.2, 0.3], "month": pd.Period("2025-01")})
    frame["band"] = pd.cut([1, 2], [0, 5])
    found = accumulate(frame, GroupedAccumulator(), label=0, score=1, by=["month", "band"])
    assert found["2025-01", pd.Interval(0, 5)].auc() == 1


def test_duckdbs_own_types_are_read():
    relation = duckdb.sql(
        "select (range % 2)::hugeint as y, [0.2, 0.3, 0.6, 0.9][range + 1] as p, "
        "date '2025-01-01' as day, 'a'::enum('a', 'b') as kind from range(4)"
    )
    found = accumulate(relation, GroupedAccumulator(), label="y", score="p", by=["day", "kind"])
    assert found[datetime.date(2025, 1, 1), "a"].auc() == 0.75


def test_a_source_that_fails_midway_gives_no_result():
    def batches():
        yield from TABLE.to_batches()
        raise ConnectionError

    reader = pa.RecordBatchReader.from_batches(TABLE.schema, batches())
    with pytest.raises(ConnectionError):
        accumulate(reader, BinaryAccumulator(), label="y", score="score")
    query = pl.LazyFrame({"y": ["0", "one"], "p": [0.2, 0.3]}).cast({"y": pl.Int64})
    with pytest.raises(pl.exceptions.InvalidOperationError):
        accumulate(query, BinaryAccumulator(), label="y", score="p")


@pytest.mark.parametrize(
    ("frame", "template", "score", "cause"),
    [
        ("rows.parquet", BinaryAccumulator(), "score", "not a str. For files"),
        (pl.Series([1]), BinaryAccumulator(), "score", "not a Series"),
        (TABLE["y"], BinaryAccumulator(), "score", "not a ChunkedArray"),
        (TABLE, BinaryAccumulator(), pl.col("score"), "by its name"),
        (TABLE.append_column("w", TABLE["w"]), BinaryAccumulator(), "w", "several columns called"),
        (TABLE, streamauc.SlidingWindow(5), "score", "must be an empty one"),
        (TABLE, MulticlassAccumulator(2), {"a": "score"}, "only the score= of a comparison"),
        (TABLE, models(), ["score"], "a column for each of"),
        (TABLE, models(), {"old": "score", "newer": "w"}, "a column for each of"),
        (TABLE, models(), ["new", "old"], "in that order"),
        (TABLE, models(MulticlassAccumulator(3)), "list", "pass a dict by model"),
        (TABLE, models(MulticlassAccumulator(NAMES)), [NAMES, NAMES[::-1]], "in that order"),
    ],
)
def test_bad_arguments_name_their_cause(frame, template, score, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        accumulate(frame, template, label="y", score=score)


def test_without_pyarrow_the_error_names_the_extra():
    code = "import sys; sys.modules['pyarrow'] = None; import streamauc.integrations.arrow"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "needs its 'arrow' extra" in result.stderr
