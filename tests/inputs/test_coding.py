"""Long columns of keys are coded in quicker ways than short ones, and must give the same groups."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from streamauc import BinaryAccumulator, GroupedAccumulator, MulticlassAccumulator, TimeWindow

pa = pytest.importorskip("pyarrow")

ROWS = 1200
random = np.random.default_rng(0)
LABELS = random.integers(0, 2, ROWS)
SCORES = random.random(ROWS)
WORDS = ["", "a", "ab", "abc", "São Paulo", "a name that is longer than the rest, and ends in x"]
NAMES = [WORDS[place] for place in random.integers(0, len(WORDS), ROWS)]


def arrow_in_chunks(names):
    return pa.chunked_array([names[:500], names[500:]], pa.string())


FORMS = {
    "list": list,
    "shared objects": lambda names: np.array(names, object),
    "separate objects": lambda names: np.array([name and f" {name}"[1:] for name in names], object),
    "pandas": lambda names: pd.Series(names, dtype="string", index=np.arange(len(names))[::-1]),
    "pandas objects": lambda names: pd.Series(names, dtype=object),
    "pandas categories": lambda names: pd.Series(pd.Categorical(names, ["unused", *WORDS])),
    "arrow": pa.array,
    "arrow chunks": arrow_in_chunks,
    "arrow dictionary": lambda names: pa.array(["unused", *names]).dictionary_encode()[1:],
    "arrow dictionaries": lambda names: arrow_in_chunks(names).dictionary_encode(),
    "polars": pl.Series,
    "polars categories": lambda names: pl.Series(names, dtype=pl.Categorical),
    "polars enum": lambda names: pl.Series(names, dtype=pl.Enum(["unused", *WORDS])),
}
TEXT_FORMS = FORMS | {"numpy": np.array, "strided numpy": lambda names: np.repeat(names, 2)[::2]}


def aucs_of(acc):
    return {key: acc[key].auc() for key in acc}


def aucs_by_pandas(*keys):
    frame = pd.DataFrame({"label": LABELS, "score": SCORES})
    by = [np.array(column, object) for column in keys]
    groups = frame.groupby(by if len(by) > 1 else by[0])
    return {key: roc_auc_score(group.label, group.score) for key, group in groups}


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_text_groups_as_in_pandas_whatever_holds_it(form):
    acc = GroupedAccumulator(max_groups=len(WORDS))
    acc.update(LABELS, SCORES, groups=TEXT_FORMS[form](NAMES))
    assert aucs_of(acc) == pytest.approx(aucs_by_pandas(NAMES))
    assert {type(key) for key in acc} == {str}


@pytest.mark.parametrize("form", FORMS)
def test_a_null_is_a_group_unless_its_row_is_dropped(form):
    keys = FORMS[form]([*NAMES[:700], None, *NAMES[701:]])
    assert GroupedAccumulator().update(LABELS, SCORES, groups=keys)[None].n == 1
    weights = np.arange(ROWS) != 700
    assert None not in GroupedAccumulator().update(LABELS, SCORES, weights, groups=keys)


@pytest.mark.parametrize("form", FORMS)
def test_dropped_rows_bring_no_group(form):
    weights = np.array(NAMES) != "ab"
    acc = GroupedAccumulator(max_groups=len(WORDS) - 1)
    acc.update(LABELS, SCORES, weights, groups=FORMS[form](NAMES))
    expected = aucs_by_pandas(NAMES)
    del expected["ab"]
    assert aucs_of(acc) == pytest.approx(expected)


def test_a_null_in_arrow_chunks_with_a_dictionary_is_not_taken_for_a_label():
    labels = pa.chunked_array([[1, 0], [None, 0]]).dictionary_encode()
    with pytest.raises(ValueError, match="null label at row 2"):
        BinaryAccumulator().update(labels, [0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize("in_pandas", [False, True])
def test_arrow_chunks_may_have_more_categories_than_their_type_of_index_holds(in_pandas):
    places = pa.array(np.arange(ROWS // 2) % 100, pa.int8())
    chunks = [
        pa.DictionaryArray.from_arrays(places, [f"{letter}{number}" for number in range(100)])
        for letter in "ab"
    ]
    keys = pa.chunked_array(chunks)
    if in_pandas:
        keys = pd.Series(pd.arrays.ArrowExtensionArray(keys))
    acc = GroupedAccumulator().update(LABELS, SCORES, groups=keys)
    assert [acc[key].n for key in acc] == [6] * 200


def test_polars_keys_that_differ_by_a_last_null_character_stay_apart():
    keys = pl.Series(["a", "a\0"] * (ROWS // 2), dtype=pl.Categorical)
    assert list(GroupedAccumulator().update(LABELS, SCORES, groups=keys)) == ["a", "a\0"]


def test_a_bad_category_is_refused_by_its_row():
    keys = pd.Series([1.0] * 900 + [0.5] * 300, dtype="category")
    with pytest.raises(ValueError, match=r"0\.5 at row 900"):
        GroupedAccumulator().update(LABELS, SCORES, groups=keys)


def test_three_columns_group_as_in_pandas():
    numbers = random.integers(-1, 2, ROWS) * 2**62
    flags = random.integers(0, 2, ROWS)
    frame = pd.DataFrame({"number": numbers, "name": NAMES, "flag": flags})
    acc = GroupedAccumulator().update(LABELS, SCORES, groups=frame)
    assert aucs_of(acc) == pytest.approx(aucs_by_pandas(numbers, NAMES, flags))


def test_batches_of_any_length_and_form_mix():
    acc = GroupedAccumulator()
    ends = [0, 1, 1100, 1110, 1150, 1151, ROWS]
    forms = [list, pl.Series, pd.Series, np.array, list, pa.array]
    for start, stop, form in zip(ends, ends[1:], forms, strict=False):
        acc.update(LABELS[start:stop], SCORES[start:stop], groups=form(NAMES[start:stop]))
    assert aucs_of(acc) == pytest.approx(aucs_by_pandas(NAMES))


def test_integers_past_64_bits_mix_with_others():
    acc = GroupedAccumulator().update(LABELS, SCORES, groups=np.full(ROWS, 7))
    acc.update(LABELS, SCORES, groups=[7, 2**70] * (ROWS // 2))
    assert {key: acc[key].n for key in acc} == {7: 1800, 2**70: 600}


def test_the_hour_that_comes_twice_makes_two_groups_in_a_long_column():
    first = dt.datetime(2024, 10, 27, 2, tzinfo=ZoneInfo("Europe/Berlin"))
    twice = [first, first.replace(fold=1)] * (ROWS // 2)
    assert len(GroupedAccumulator().update(LABELS, SCORES, groups=twice)) == 2


def test_coded_groups_reach_the_panes_of_a_window():
    # Most panes get fewer rows than there are names.
    times = np.maximum(np.arange(ROWS) // 3, 200)
    window = TimeWindow(1000, 1, of=GroupedAccumulator())
    window.update(LABELS, SCORES, groups=pd.Series(NAMES), timestamp=times)
    assert aucs_of(window.snapshot()) == pytest.approx(aucs_by_pandas(NAMES))


def test_coded_groups_reach_another_kind():
    acc = GroupedAccumulator(of=MulticlassAccumulator(2))
    for rows in np.split(np.arange(ROWS), [1100]):
        scores = np.column_stack([1 - SCORES[rows], SCORES[rows]])
        acc.update(LABELS[rows], scores, groups=pd.Series(NAMES)[rows])
        assert len(acc) == len(WORDS)
    assert aucs_of(acc) == pytest.approx(aucs_by_pandas(NAMES))
