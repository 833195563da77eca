"""`ignore_label=np.nan` skips every sort of null label, in every kind."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import streamauc
from streamauc import BinaryAccumulator, MulticlassAccumulator, MultilabelAccumulator

NAN = np.nan
SCORES = [0.2, 0.3, 0.5, 0.6, 0.9]
LABELS = [0, 1, None, 0, 1]
ENTRIES = [[1, NAN], [0, 1], [NAN, 0], [1, 1]]
ENTRY_SCORES = [[0.9, 0.5], [0.3, 0.7], [0.5, 0.4], [0.2, 0.6]]
TWO_COLUMNS = [[1 - score, score] for score in SCORES]


def test_single_entries_may_be_unlabelled():
    acc = MultilabelAccumulator(2, ignore_label=NAN).update(ENTRIES, ENTRY_SCORES)
    assert acc.auc() == 0.75


@pytest.mark.parametrize(
    "labels",
    [
        LABELS,
        [0, 1, pd.NA, 0, 1],
        np.array(LABELS, np.float32),
        np.ma.masked_equal([0, 1, 9, 0, 1], 9),
        pd.Series(LABELS, dtype="Int64"),
        pd.Series(LABELS, dtype="boolean"),
        pd.Series(LABELS, dtype="category"),
        pl.Series(LABELS),
        pl.Series(LABELS).cast(pl.Boolean),
        pa.array(LABELS),
        pa.chunked_array([pa.array(LABELS).dictionary_encode()]),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_nan_stands_for_any_null(labels):
    acc = BinaryAccumulator(ignore_label=NAN).update(labels, SCORES)
    assert (acc.n, acc.auc()) == (4, 0.75)
    with pytest.raises(streamauc.InputError, match=r"row 2.*ignore_label=np\.nan"):
        BinaryAccumulator(ignore_label=None).update(labels, SCORES)


@pytest.mark.parametrize("make", [list, pl.Series, pa.array, pd.Series, pd.array])
def test_labels_that_are_text_may_be_null(make):
    labels = make(["ham", "spam", None, "ham", "spam"])
    assert (
        BinaryAccumulator(pos_label="spam", ignore_label=NAN).update(labels, SCORES).auc() == 0.75
    )


def multiclass(**settings):
    return MulticlassAccumulator(2, **settings)


def class_comparison(**settings):
    return streamauc.ComparisonAccumulator(["a"], of=multiclass(**settings))


#: Each has a constructor, the labels, the scores and any further arguments.
CASES = {
    "binary": (BinaryAccumulator, LABELS, SCORES, {}),
    "multiclass": (multiclass, LABELS, TWO_COLUMNS, {}),
    "one-hot": (multiclass, [[1, 0], [0, 1], [NAN, NAN], [1, 0], [0, 1]], TWO_COLUMNS, {}),
    "multilabel": (lambda **settings: MultilabelAccumulator(1, **settings), LABELS, SCORES, {}),
    "matrix": (streamauc.ConfusionMatrix, LABELS, [0, 1, 1, 1, 1], {}),
    "grouped": (streamauc.GroupedAccumulator, LABELS, SCORES, {"groups": "a"}),
    "comparison": (
        lambda **settings: streamauc.ComparisonAccumulator(["a", "b"], **settings),
        LABELS,
        TWO_COLUMNS,
        {},
    ),
    "class comparison": (class_comparison, LABELS, TWO_COLUMNS, {}),
    "timed": (
        lambda **settings: streamauc.TimeWindow(60, 10, **settings),
        LABELS,
        SCORES,
        {"timestamp": 0},
    ),
    "sliding": (lambda **settings: streamauc.SlidingWindow(9, **settings), LABELS, SCORES, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_every_kind_skips_nulls_and_keeps_the_setting(name):
    make, labels, scores, options = CASES[name]
    with pytest.raises(streamauc.InputError, match=r"row 2.*ignore_label=np\.nan"):
        make().update(labels, scores, **options)

    acc = make(ignore_label=NAN).update(labels, scores, **options)
    expected = make(ignore_label=float("nan"))
    expected.update(labels[:2] + labels[3:], scores[:2] + scores[3:], **options)
    for restored in (acc, streamauc.from_bytes(acc.to_bytes()), pickle.loads(pickle.dumps(acc))):
        assert restored == expected
        assert math.isnan(restored.ignore_label)
        assert "ignore_label=nan" in repr(restored)
        if name != "sliding":
            assert (restored + expected).n == 8


def test_parts_of_an_accumulator_keep_the_setting():
    window = streamauc.SlidingWindow(9, ignore_label=NAN).update(LABELS, SCORES)
    matrix = multiclass(ignore_label=NAN).update(LABELS, TWO_COLUMNS).confusion_matrix()
    for part in (window.snapshot(), matrix):
        assert math.isnan(streamauc.from_bytes(part.to_bytes()).ignore_label)


def test_a_null_may_be_one_of_several_labels():
    acc = BinaryAccumulator(ignore_label=[None, -1]).update([*LABELS, -1], [*SCORES, 0.1])
    assert acc.n == 4
    assert "ignore_label=(-1, nan)" in repr(acc)
    assert BinaryAccumulator(ignore_label=acc.ignore_label) == acc.reset()


def test_a_merge_names_the_setting_as_it_was_given():
    with pytest.raises(ValueError, match="ignore_label: nan and -1"):
        BinaryAccumulator(ignore_label=NAN).merge(BinaryAccumulator(ignore_label=-1))


def test_a_part_that_skips_nothing_merges_with_one_that_skips_nulls():
    strict = BinaryAccumulator().update([0, 1], [0.2, 0.3])
    lenient = BinaryAccumulator(ignore_label=NAN).update([0, NAN, 1], [0.6, 0.5, 0.9])
    assert strict + lenient == lenient + strict
    assert (strict + lenient).update([NAN], [0.1]).auc() == 0.75


@pytest.mark.parametrize(
    ("template", "labels", "scores"),
    [
        (BinaryAccumulator(ignore_label=NAN), LABELS, SCORES),
        (multiclass(ignore_label=NAN), LABELS, TWO_COLUMNS),
        (MultilabelAccumulator(2, ignore_label=NAN), ENTRIES, ENTRY_SCORES),
    ],
)
def test_a_monitor_skips_nulls_after_a_restart_too(template, labels, scores, tmp_path):
    def opened():
        return streamauc.Monitor(streamauc.TimeWindow(60, 10, of=template), store=tmp_path / "db")

    with opened() as monitor:
        monitor.log_predictions(range(len(labels)), scores, timestamp=0)
    with opened() as monitor:
        for number, label in enumerate(labels):
            monitor.log_label(number, label, timestamp=1)
        assert monitor.window.auc() == 0.75


@pytest.mark.parametrize("width", [1, 3])
def test_a_device_skips_nulls_itself(width, monkeypatch):
    torch = pytest.importorskip("torch")
    import devices

    devices.Link(monkeypatch)
    devices.shrink_limits(monkeypatch)
    counted = devices.counted_rows(monkeypatch)
    random = np.random.default_rng(0)
    labels = random.choice([0, 1, NAN], (4000, width))
    scores = random.integers(0, 20, labels.shape) / 20
    acc = MultilabelAccumulator(3, ignore_label=NAN)
    if width == 1:
        acc = BinaryAccumulator(ignore_label=NAN)
    for part in np.split(np.arange(4000), 10):
        acc.update(torch.tensor(labels[part]), torch.tensor(scores[part]))
    known = ~np.isnan(labels)
    columns = zip(labels.T, scores.T, known.T, strict=True)
    aucs = [roc_auc_score(y[kept], s[kept]) for y, s, kept in columns]
    assert acc.auc() == pytest.approx(np.mean(aucs))
    assert sum(counted) > 0
