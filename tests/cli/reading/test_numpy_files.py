"""The arrays of .npy and .npz files are read as columns."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from command import json_of, refusal, written
from four_rows import EXPECTED, LABELS, MATRIX, saved_state

from streamauc._cli.reading import numpy_files


@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        (LABELS, MATRIX),
        (LABELS > 0, MATRIX[:, 1].astype(np.float16)),
        (LABELS[:, None].astype(float), MATRIX[:, 1:].astype(">f4")),
        (np.eye(2)[LABELS], np.asfortranarray(MATRIX)),
        (LABELS.astype("S"), MATRIX.astype(np.float32)),
    ],
    ids=["matrix", "float16", "big-endian columns", "one-hot", "bytes"],
)
def test_arrays_are_read_apart_or_from_one_archive(labels, scores):
    np.save("y.npy", labels)
    np.save("s.npy", scores)
    assert json_of("s.npy", "--label-file", "y.npy")["auc"] == 0.75
    np.savez_compressed("both.npz", y_true=labels, y_score=scores, epoch=3)
    assert json_of("both.npz")["auc"] == 0.75


def test_an_array_is_read_from_a_pipe():
    np.save("y.npy", LABELS)
    np.save("s.npy", MATRIX)
    assert json_of("-", "--label-file", "y.npy", input=Path("s.npy").read_bytes())["auc"] == 0.75


def test_arrays_of_several_chunks_lose_no_row(monkeypatch):
    monkeypatch.setattr(numpy_files, "_CHUNK_VALUES", 6)
    np.savez("rows.npz", label=LABELS, score=MATRIX[:, 1])
    assert saved_state("rows.npz") == EXPECTED


class TouchesAFileWhenUnpickled:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def test_arrays_are_never_unpickled():
    objects = np.array([TouchesAFileWhenUnpickled()] * 4)
    np.save("a.npy", objects)
    np.savez("a.npz", label=objects, score=MATRIX)
    written(pickle.dumps(objects), "b.npy")
    for name in ("a.npy", "a.npz", "b.npy"):
        assert "never unpickled" in refusal("report", name)
    assert not Path("unpickled").exists()


def test_an_array_of_another_length_is_named():
    np.savez("a.npz", label=LABELS[:3], score=MATRIX)
    assert "'label' has 3 rows, not 4" in refusal("report", "a.npz")


@pytest.mark.parametrize("shape", [(1000,), (4, 250), (1000, 2)])
@pytest.mark.parametrize(("score", "flags"), [("score", []), ("risk", ["--score", "risk"])])
def test_an_unused_array_is_never_unpacked(shape, score, flags, monkeypatch):
    sizes = []
    unpack = numpy_files._unpacked

    def record(opener, scratch):
        copy = unpack(opener, scratch)
        sizes.append(copy.stat().st_size)
        return copy

    monkeypatch.setattr(numpy_files, "_unpacked", record)
    unused = dict.fromkeys(["a", "b", "c"], np.zeros(shape))
    np.savez_compressed("rows.npz", label=LABELS, **{score: MATRIX[:, 1]}, **unused)
    assert saved_state("rows.npz", *flags) == EXPECTED
    assert len(sizes) == 2
    assert max(sizes) < 1000


def test_a_matrix_is_read_if_a_flag_names_it():
    np.savez("rows.npz", label=LABELS, out=MATRIX, hidden=np.zeros((4, 9)))
    assert "'out' is wide, so it is read only if a flag names it" in refusal("report", "rows.npz")
    assert json_of("rows.npz", "--score", "out")["auc"] == 0.75
    assert json_of("rows.npz", "--score", "out[0]")["auc"] == 0.25


def test_an_array_that_is_cut_short_is_refused():
    np.save("s.npy", MATRIX)
    assert "cut short" in refusal("report", written(Path("s.npy").read_bytes()[:-8], "s.npy"))
