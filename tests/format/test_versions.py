"""What a release saved keeps opening, and what it offered keeps working."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import released
from released import FIXTURES, STATES

import streamauc

pytestmark = [
    pytest.mark.filterwarnings("ignore::streamauc.WideBoundsWarning"),
    pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning"),
    pytest.mark.filterwarnings("ignore::streamauc.EvictionWarning"),
]
every_state = pytest.mark.parametrize("name", STATES)


def recorded(what):
    return json.loads((FIXTURES / f"v1-{what}.json").read_text())


def unpickled(name):
    return pickle.loads((FIXTURES / f"v1-{name}.pickle").read_bytes())


@every_state
def test_a_saved_state_and_a_pickle_open_whole_and_give_the_same_answers(name):
    new = STATES[name]()
    for old in (streamauc.load(FIXTURES / f"v1-{name}.sauc"), unpickled(name)):
        assert type(old) is type(new)
        assert old == new
        found = released.answers(old)
        for query, expected in recorded("answers")[name].items():
            if expected and isinstance(expected[0], str):
                assert found[query] == expected
            else:
                np.testing.assert_allclose(found[query], expected, rtol=1e-13, err_msg=query)
        if hasattr(old, "merge"):
            assert old + new == new + new


@every_state
def test_a_state_that_fits_format_1_keeps_its_very_bytes(name, tmp_path):
    checkpoint = name in ("sliding-window", "time-window", "monitor")
    STATES[name]().save(tmp_path / "new", **{"position": released.POSITION} if checkpoint else {})
    assert (tmp_path / "new").read_bytes() == (FIXTURES / f"v1-{name}.sauc").read_bytes()
    if checkpoint:
        assert streamauc.load(FIXTURES / f"v1-{name}.sauc").position == released.POSITION


@pytest.mark.parametrize("name", released.STATES_2)
def test_what_format_1_cannot_hold_is_saved_as_format_2(name):
    data, new = (FIXTURES / f"v2-{name}.sauc").read_bytes(), released.STATES_2[name]()
    old = streamauc.from_bytes(data)
    assert (data[8], new.to_bytes()) == (2, data)
    assert old == new if "monitor" in name else old + new == new + new
    np.testing.assert_equal(released.answers(old), released.answers(new))


def test_pickled_results_alerts_and_errors_open():
    pytest.importorskip("numpy._core", reason="this NumPy cannot open the arrays of a newer one")
    for old, new in zip(unpickled("results"), released.results(), strict=True):
        assert (type(old), repr(old)) == (type(new), repr(new))
    rules = [old for old in unpickled("results") if isinstance(old, streamauc.alerts.Alert)]
    monitor = streamauc.Monitor(streamauc.SlidingWindow(1), label_timeout=1, alerts=rules)
    monitor.log_prediction(1, 0.5, timestamp=0)
    monitor.log_label(1, 1)
    assert monitor.advance(61) or monitor.alert_states["quiet"] == "firing"


def test_pickled_adapters_go_on_where_they_stopped():
    torch = pytest.importorskip("torch")
    pytest.importorskip("torchmetrics")
    binary, multiclass, compute = unpickled("adapters")
    scores, labels = torch.tensor([[0.1, 0.9]]), torch.tensor([1])
    binary.update(scores[:, 1], labels)
    multiclass.update(scores, labels)
    last = SimpleNamespace(predictions=scores.numpy(), label_ids=np.array([1]))
    assert binary.compute() == multiclass.compute() == compute(last)["auc"] == 0.75
    with pytest.raises(ValueError, match="softmax=True"):
        multiclass.update(scores + 1, labels)


@pytest.mark.parametrize("module", released.MODULES)
def test_every_released_call_still_binds(module):
    pytest.importorskip(module)
    now = released.signatures(module)
    for key, before in recorded("signatures").items():
        owner, name = key.split()
        if owner != module:
            continue
        assert name in now
        if before is None:
            continue
        after = {parameter: rest for parameter, *rest in now[name]}
        for parameter, kind, default in before:
            assert after[parameter][0] == kind, (name, parameter)
            assert default in (None, after[parameter][1]), (name, parameter)
        old, new = ([p for p, kind, _ in side if "POSIT" in kind] for side in (before, now[name]))
        assert new[: len(old)] == old, name
        for parameter in after.keys() - {p for p, *_ in before}:
            assert after[parameter][1] or "VAR" in after[parameter][0], (name, parameter)


def test_every_released_flag_is_still_there():
    now = released.flags()
    for flag, (multiple, required, is_flag) in recorded("flags").items():
        assert now[flag][0] >= multiple, flag
        assert now[flag][1] <= required, flag
        assert now[flag][2] == is_flag, flag
