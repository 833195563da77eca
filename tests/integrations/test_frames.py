"""Spark, Spark Connect and Dask fill an accumulator as one process would."""

import os
import signal
import sys
from decimal import Decimal
from types import SimpleNamespace

import families
import numpy as np
import pandas as pd
import pytest
from processes import output

import streamauc
from streamauc import BinaryAccumulator

# The engines leave sockets to the garbage collector, and warn of each other's versions.
pytestmark = pytest.mark.filterwarnings("ignore")

random = np.random.default_rng(0)
SCORES = random.random((3000, 3))
LABELS = (SCORES + random.random((3000, 3)) > 1).astype(np.int64)
#: These name the classes, and their columns of scores. Spark would parse the second name.
NAMES = ["a", "b.c`", "d"]
FRAME = pd.DataFrame(
    {
        "y": LABELS[:, 0],
        "y1": LABELS[:, 1],
        "y2": LABELS[:, 2],
        "w": random.random(3000),
        **dict(zip(NAMES, SCORES.T, strict=True)),
        "class": np.array(NAMES)[LABELS.sum(axis=1) % 3],
        "list": SCORES.tolist(),
    }
)
#: With these settings, the buckets do not depend on how the rows are split.
FIXED_CELLS = {"max_buckets": 99, "adaptive": False}


@pytest.fixture(scope="module")
def spark():
    sql = pytest.importorskip("pyspark.sql")
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    builder = sql.SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    session = builder.config("spark.sql.execution.arrow.maxRecordsPerBatch", 100).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module", params=[pytest.param("spark", marks=pytest.mark.slow), "dask"])
def engine(request):
    """An engine's `accumulate`, a function that spreads a frame over it, and `FRAME` spread."""
    module = pytest.importorskip(f"streamauc.integrations.{request.param}")
    if request.param == "spark":
        session = request.getfixturevalue("spark")

        def spread(frame):
            return session.createDataFrame(frame).repartition(5)
    else:
        import dask.dataframe

        def spread(frame):
            with dask.config.set({"dataframe.convert-string": False}):
                return dask.dataframe.from_pandas(frame, npartitions=20)

    return SimpleNamespace(accumulate=module.accumulate, spread=spread, df=spread(FRAME))


@pytest.mark.parametrize(
    ("empty", "chosen"),
    [
        (BinaryAccumulator(**FIXED_CELLS), {"label": "y", "score": "b.c`"}),
        (
            streamauc.MulticlassAccumulator(NAMES, **FIXED_CELLS),
            {"label": "class", "score": NAMES},
        ),
        (streamauc.MultilabelAccumulator(3), {"label": ["y", "y1", "y2"], "score": "list"}),
        (
            streamauc.GroupedAccumulator(**FIXED_CELLS),
            {"label": "y", "score": "a", "by": "class"},
        ),
        (streamauc.ConfusionMatrix(), {"label": "y", "score": "y"}),
    ],
)
def test_the_bytes_are_those_of_one_process(engine, empty, chosen):
    found = engine.accumulate(engine.df, empty, **chosen)
    scores = SCORES if chosen["score"] == "list" else FRAME[chosen["score"]]
    groups = {"groups": FRAME[chosen["by"]]} if "by" in chosen else {}
    expected = empty.copy().update(FRAME[chosen["label"]], scores, **groups)
    assert found.to_bytes() == expected.to_bytes()
    assert empty.n == 0


def test_a_window_of_groups_of_classes_on_several_keys(engine):
    of = streamauc.GroupedAccumulator(of=streamauc.MulticlassAccumulator(NAMES, **FIXED_CELLS))
    empty = streamauc.TimeWindow(3, 1, of=of)
    chosen = {"label": "class", "score": NAMES, "by": ["y", "y1"], "time": "y2"}
    rows = {"groups": FRAME[["y", "y1"]], "timestamp": FRAME.y2}
    expected = empty.copy().update(FRAME["class"], FRAME[NAMES], **rows)
    assert engine.accumulate(engine.df, empty, **chosen) == expected


def test_crowded_scores_need_no_option(engine):
    y, scores = families.draw("needle", 100_000)
    df = engine.spread(pd.DataFrame({"y": y, "s": scores}))
    found = engine.accumulate(df, BinaryAccumulator(), label="y", score="s")
    assert found.auc() == pytest.approx(streamauc.roc_auc_score(y, scores), abs=1e-4)


def test_a_window_may_be_advanced_to_rows_in_the_future(engine):
    empty = streamauc.TimeWindow(60, 60).advance(1e10)
    df = engine.spread(pd.DataFrame({"y": [0, 1], "s": [0.2, 0.3], "t": 1e10}))
    assert engine.accumulate(df, empty, label="y", score="s", time="t").auc() == 1
    aged = streamauc.TimeWindow(60, 60).update(1, 0.5, timestamp=0).advance(1e10)
    with pytest.raises(ValueError, match="has rows"):
        engine.accumulate(df, aged, label="y", score="s", time="t")


def test_scores_may_be_decimals(engine):
    scores = [Decimal(text) for text in ("0.123", "0.3", "0.6", "0.9")]
    df = engine.spread(pd.DataFrame({"y": [0, 1, 0, 1], "s": scores}))
    assert engine.accumulate(df, BinaryAccumulator(), label="y", score="s").auc() == 0.75


def test_a_column_of_weights_is_used(engine):
    found = engine.accumulate(engine.df, BinaryAccumulator(), label="y", score="a", weight="w")
    assert found.auc() == pytest.approx(BinaryAccumulator().update(FRAME.y, FRAME.a, FRAME.w).auc())


def test_a_frame_with_no_rows_gives_an_empty_accumulator(engine):
    no_rows = engine.df[engine.df["y"] > 5]
    found = engine.accumulate(no_rows, BinaryAccumulator(), label="y", score="a")
    assert found == BinaryAccumulator()


def test_nulls_are_a_group_or_are_skipped_or_are_named(engine):
    frame = pd.DataFrame({"y": [0, 1, 1, None], "s": [1, 2, 3, None], "g": ["a", None, "b", "c"]})
    holed = engine.spread(frame)
    empty = streamauc.GroupedAccumulator(ignore_label=np.nan)
    assert list(engine.accumulate(holed, empty, label="y", score="s", by="g")) == ["a", "b", None]
    with pytest.raises(ValueError, match=r"column 'y' has a NaN or null.*ignore_label=np\.nan"):
        engine.accumulate(holed, BinaryAccumulator(), label="y", score="s")
    with pytest.raises(ValueError, match="column 's' has 1 NaN or null"):
        engine.accumulate(holed, streamauc.ScoreAccumulator(), label=None, score="s")


def test_models_of_several_classes_are_compared(engine):
    empty = streamauc.ComparisonAccumulator(
        ["old", "new"], of=streamauc.MulticlassAccumulator(NAMES)
    )
    score = {"new": "list", "old": NAMES}
    found = engine.accumulate(engine.df, empty, label="class", score=score, cluster="y")
    by_model = {"old": SCORES, "new": SCORES}
    assert found == empty.copy().update(FRAME["class"], by_model, clusters=FRAME.y)


@pytest.mark.parametrize(
    ("template", "chosen", "cause"),
    [
        (BinaryAccumulator(), {"label": "class"}, r"partition \d+.*pos_label"),
        (BinaryAccumulator().update(1, 1), {}, "has rows"),
        (BinaryAccumulator(), {"by": "class"}, "go together"),
        (BinaryAccumulator(), {"time": "y2"}, "time= needs a TimeWindow"),
        (BinaryAccumulator(), {"cluster": "y2"}, "cluster= needs a ComparisonAccumulator"),
        (BinaryAccumulator(), {"score": NAMES}, "must be one column"),
        (streamauc.MulticlassAccumulator(NAMES), {"score": NAMES[::-1]}, "in that order"),
    ],
)
def test_bad_input_names_its_cause(engine, template, chosen, cause):
    with pytest.raises(ValueError, match=cause):
        engine.accumulate(engine.df, template, **{"label": "y", "score": "a"} | chosen)


@pytest.mark.slow
def test_spark_takes_ml_vectors_decimals_and_expressions(spark):
    from pyspark.ml.linalg import Vectors

    from streamauc.integrations.spark import accumulate

    rows = [
        (y, Vectors.dense(1 - s, s), Decimal(str(s))) for y, s in enumerate([0.2, 0.3, 0.6, 0.9])
    ]
    df = spark.createDataFrame(rows, ["i", "probability", "s"])
    two = accumulate(df, streamauc.MulticlassAccumulator(2), label=df.i % 2, score="probability")
    one = accumulate(df, BinaryAccumulator(), label=df.i % 2, score=df.s.cast("decimal(3,1)"))
    assert two.auc() == one.auc() == 0.75
    holed = spark.createDataFrame([*rows, (4, None, None)], df.schema)
    with pytest.raises(ValueError, match="null"):
        accumulate(
            holed, streamauc.MulticlassAccumulator(2), label=holed.i % 2, score="probability"
        )


@pytest.mark.slow
def test_sparks_result_may_come_in_many_chunks(spark, monkeypatch):
    from streamauc.integrations.spark import accumulate

    monkeypatch.setattr("streamauc.integrations.spark._CHUNK_BYTES", 1000)
    found = accumulate(spark.createDataFrame(FRAME), BinaryAccumulator(), label="y", score="a")
    assert len(found.to_bytes()) > 10_000
    assert found == BinaryAccumulator().update(FRAME.y, FRAME.a)


def test_a_column_of_weights_for_each_label(engine):
    chosen = {"label": ["y", "y1"], "score": ["a", "d"], "weight": ["w", "y2"]}
    found = engine.accumulate(engine.df, streamauc.MultilabelAccumulator(2), **chosen)
    first = BinaryAccumulator().update(FRAME.y, FRAME.a, FRAME.w)
    second = BinaryAccumulator().update(FRAME.y1, FRAME.d, FRAME.y2)
    assert found.auc(average=None) == pytest.approx([first.auc(), second.auc()])


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--connect"]])
def test_the_spark_example(options):
    pytest.importorskip("pyspark")
    if options:
        pytest.importorskip("grpc")
    text = output("examples/spark_frame.py", *options, SPARK_LOCAL_IP="127.0.0.1")
    assert "569 rows, AUC 0.967, the same bytes as one process: True" in text


@pytest.mark.slow
def test_a_dask_worker_killed_midway_changes_nothing(tmp_path):
    distributed = pytest.importorskip("distributed")
    import dask.dataframe

    from streamauc.integrations.dask import accumulate

    def kill_once(part, marker=tmp_path / "killed"):
        if 1500 in part.index and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    frame = FRAME[["y", "a"]]
    df = dask.dataframe.from_pandas(frame, npartitions=30).map_partitions(kill_once, meta=frame[:0])
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, distributed.Client(cluster):
        found = accumulate(df, BinaryAccumulator(**FIXED_CELLS), label="y", score="a")
    assert (tmp_path / "killed").exists()
    assert found == BinaryAccumulator(**FIXED_CELLS).update(frame.y, frame.a)


@pytest.mark.slow
def test_the_dask_example():
    pytest.importorskip("distributed")
    assert "569 rows, AUC 0.967" in output("examples/dask_frame.py")


def test_a_comparisons_clusters_may_be_spread_over_workers(engine):
    frame = FRAME[["y", "a", "d", "class"]].assign(user=np.arange(3000) % 97)
    df = engine.spread(frame)
    empty = streamauc.ComparisonAccumulator(["old", "new"], **FIXED_CELLS)
    for score, cluster in (({"new": "d", "old": "a"}, "user"), (["a", "d"], ["user", "class"])):
        found = engine.accumulate(df, empty, label="y", score=score, cluster=cluster)
        assert found == empty.copy().update(frame["y"], SCORES[:, ::2], clusters=frame[cluster])


def test_a_score_accumulator_takes_no_labels(engine):
    found = engine.accumulate(engine.df, streamauc.ScoreAccumulator(), label=None, score="a")
    assert found == streamauc.ScoreAccumulator().update(FRAME.a)
    with pytest.raises(ValueError, match="label=None"):
        engine.accumulate(engine.df, streamauc.ScoreAccumulator(), label="y", score="a")
