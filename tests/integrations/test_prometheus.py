"""The Prometheus collector, and the example rules that use its series."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import time
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from processes import ROOT
from sklearn.metrics import roc_auc_score

from streamauc import (
    BinaryAccumulator,
    ComparisonAccumulator,
    ConfusionMatrix,
    GroupedAccumulator,
    Monitor,
    SlidingWindow,
    TimeWindow,
)
from streamauc.alerts import NoLabels, ScoreDrift

client = pytest.importorskip("prometheus_client")
Collector = pytest.importorskip("streamauc.integrations.prometheus").Collector

needs_prometheus = pytest.mark.skipif(
    not shutil.which("promtool"), reason="Prometheus is not installed"
)
#: A name that must be escaped.
NAME = 'a "model"\\\n}'
RULES = str(ROOT / "examples/prometheus_rules.yml")
DAY = 86_400
START = 20_000 * DAY


def registry_of(source, **options):
    registry = client.CollectorRegistry()
    registry.register(Collector(source, **options))
    return registry


@pytest.fixture
def registry():
    """Give the registry of a monitor with an awkward name, and of an empty window."""
    monitor = Monitor(TimeWindow(3600, 60), label_timeout=600, alerts=[NoLabels(600)])
    registry = registry_of({NAME: monitor, "idle": SlidingWindow(5)}, thresholds=[0.25])
    assert monitor.window.thresholds == (0.25,)
    monitor.log_predictions(range(5), [0.2, 0.3, 0.6, 0.9, 0.5])
    monitor.log_labels([0, 1, 2, 3, 3], [0, 1, 0, 1, 1])
    return registry


def test_a_monitor_exports_its_metrics_counts_and_alerts(registry):
    def value(name, **labels):
        return registry.get_sample_value(f"streamauc_{name}", {"model": NAME} | labels)

    assert value("auc") == 0.75
    upper = BinaryAccumulator().update([0, 1, 0, 1], range(4)).auc_ci().upper
    assert value("auc_interval", side="upper") == upper
    assert value("confusion", threshold="0.25", outcome="fp") == 1
    assert value("rows", **{"class": "positive"}) == 2
    assert value("rows", **{"class": "all"}) is None
    assert value("events_total", outcome="duplicate") == 1
    assert value("waiting_events") == 1
    assert value("alert_state", alert="no_labels", state="ok") == 1
    assert value("alert_state", alert="no_labels", state="firing") == 0


def test_one_window_has_no_model_label():
    registry = registry_of(SlidingWindow(5).update([0, 1], [1, 2]), prefix="fraud")
    assert registry.get_sample_value("fraud_auc") == 1


def test_a_collected_window_still_merges_with_its_peers():
    window = TimeWindow(60, 10, max_buckets=8)
    peer = TimeWindow(60, 10, max_buckets=8)
    value = registry_of(window, thresholds=[0.8]).get_sample_value
    window.update(np.arange(100) % 2, np.arange(100) / 99, timestamp=0)
    peer.update(np.arange(100) % 2, np.arange(100) / 99, timestamp=0)
    assert value("streamauc_confusion", {"threshold": "0.8", "outcome": "tp"}) == 10
    assert value("streamauc_confusion_exact", {"threshold": "0.8"}) == 1
    assert (peer + window).n == 200
    assert window.merge(peer).n == 200
    assert value("streamauc_confusion_exact", {"threshold": "0.8"}) == 0


def test_a_window_of_another_kind_exports_that_kinds_metrics():
    window = TimeWindow(60, 10, of=ConfusionMatrix()).update([0, 1, 2, 2], [0, 1, 2, 0])
    value = registry_of(window).get_sample_value
    assert value("streamauc_accuracy") == 0.75
    assert value("streamauc_rows", {"class": "all"}) == 4


def test_a_window_of_a_comparison_labels_each_model():
    window = TimeWindow(60, 10, of=ComparisonAccumulator(["old", "new/2_lower"]))
    value = registry_of(window.update([0, 1], [[2, 1], [1, 2]])).get_sample_value
    assert value("streamauc_auc", {"candidate": "old"}) == 0
    assert value("streamauc_auc", {"candidate": "new/2_lower"}) == 1
    assert value("streamauc_auc_difference", {"candidate": "new/2_lower"}) == 1


def test_a_dict_is_read_at_each_scrape():
    models = {"v1": SlidingWindow(5)}
    registry = registry_of(models)
    models["v2"] = SlidingWindow(5).update([0, 1], [1, 2])
    assert registry.get_sample_value("streamauc_auc", {"model": "v2"}) == 1


@pytest.fixture
def drifting():
    """Give a monitor of three groups, the smallest of which has drifted, and its registry."""
    y = np.arange(1200) % 2
    groups = np.repeat(["big", "mid", NAME], [600, 400, 200])
    scores = np.random.default_rng(0).normal(y)
    monitor = Monitor(
        TimeWindow(9, 1, of=GroupedAccumulator()),
        label_timeout=9,
        max_skew=5,
        reference=GroupedAccumulator().update(y, scores, groups=groups),
        alerts=[ScoreDrift(per_group=True, on_fire=lambda event: None)],
    )
    registry = registry_of(monitor, thresholds=[0.3], max_groups=2, malformed=lambda: 7)
    drifted_scores = np.where(groups == NAME, scores + 2, scores)
    monitor.log_predictions(range(1200), drifted_scores, groups=groups, timestamp=0)
    monitor.log_labels(range(1200), y)
    monitor.advance(1)
    return monitor, registry


def test_groups_that_are_firing_or_large_get_series_of_their_own(drifting):
    monitor, registry = drifting
    value = registry.get_sample_value
    assert value("streamauc_group_auc", {"group": "big"}) == monitor.window["big"].auc()
    assert value("streamauc_group_score_psi", {"group": NAME}) > 1
    firing = {"alert": "score_drift_per_group", "group": NAME}
    assert value("streamauc_alert_firing_group", firing) == 1
    assert value("streamauc_group_auc", {"group": "mid"}) is None
    assert value("streamauc_groups_not_exported") == 1
    assert value("streamauc_expected_auc") == monitor.summary()["expected_auc"]
    assert value("streamauc_malformed_events_total") == 7
    assert value("streamauc_skewed_events_total") == 0


def canary():
    """Make 14,000 good rows, and 800 of a version that guesses."""
    y = np.arange(14_800) % 2
    versions = np.repeat(["stable", "canary"], [14_000, 800])
    means = np.where(versions == "stable", 1.3 * y, 0)
    scores = np.random.default_rng(0).normal(means).round(2)
    return y, scores, versions


def monitor_of(y, scores, groups):
    monitor = Monitor(TimeWindow(DAY, 3600, of=GroupedAccumulator()))
    monitor.log_predictions(range(len(y)), scores, groups=groups)
    monitor.log_labels(range(len(y)), y)
    return monitor


def mean_auc(y, scores, groups):
    masks = [groups == group for group in set(groups)]
    return np.mean([roc_auc_score(y[mask], scores[mask]) for mask in masks])


def test_a_monitor_pools_its_groups_and_their_mean_is_gauc():
    y, scores, versions = canary()
    value = registry_of(monitor_of(y, scores, versions)).get_sample_value
    assert value("streamauc_auc") == pytest.approx(roc_auc_score(y, scores))
    assert value("streamauc_gauc") == pytest.approx(mean_auc(y, scores, versions))
    pooled = BinaryAccumulator().update(y, scores)
    assert value("streamauc_average_precision") == pytest.approx(pooled.average_precision())
    assert value("streamauc_auc_interval", {"side": "upper"}) == pytest.approx(pooled.auc_ci()[1])
    assert value("streamauc_groups") == 2


def test_a_bare_window_of_groups_exports_their_mean():
    y, scores, versions = canary()
    window = TimeWindow(DAY, 3600, of=GroupedAccumulator()).update(y, scores, groups=versions)
    value = registry_of(window).get_sample_value
    assert value("streamauc_auc") == pytest.approx(mean_auc(y, scores, versions))
    assert value("streamauc_gauc") == value("streamauc_auc")
    assert value("streamauc_late_rows_total") == 0


def test_a_monitor_of_a_comparison_in_groups_has_a_gauc_for_each_model():
    y, scores, versions = canary()
    window = TimeWindow(DAY, 3600, of=GroupedAccumulator(of=ComparisonAccumulator(["old", "new"])))
    monitor = Monitor(window)
    monitor.log_predictions(range(len(y)), np.stack([scores, -scores], axis=1), groups=versions)
    monitor.log_labels(range(len(y)), y)
    value = registry_of(monitor).get_sample_value
    new = {"candidate": "new"}
    assert value("streamauc_auc", new) == pytest.approx(roc_auc_score(y, -scores))
    assert value("streamauc_gauc", new) == pytest.approx(mean_auc(y, -scores, versions))


def test_a_monitor_says_what_it_covers():
    monitor = Monitor(TimeWindow(7 * DAY, DAY))
    value = registry_of(monitor).get_sample_value
    assert np.isnan(value("streamauc_covers_until_timestamp_seconds"))
    monitor.log_predictions(range(4), [0.9, 0.4, 0.1, 0.6], timestamp=START)
    monitor.log_labels(range(3), [1, 1, 0], timestamp=START + 60)
    assert value("streamauc_covers_from_timestamp_seconds") <= START
    assert value("streamauc_covers_until_timestamp_seconds") == START + DAY
    assert value("streamauc_provisional") == 1
    assert value("streamauc_labelled_ratio") == 0.75


def with_reused_ids():
    monitor = Monitor(TimeWindow(DAY, 3600))
    with pytest.warns(UserWarning, match="conflict"):  # noqa: PT031
        monitor.log_predictions(np.arange(1000) % 500, np.arange(1000))
        monitor.commit()
    return monitor


def test_each_kind_of_problem_is_exported_and_is_0_while_absent():
    value = registry_of(with_reused_ids()).get_sample_value
    shares = {kind: value("streamauc_problem", {"kind": kind}) for kind in Monitor.PROBLEMS}
    assert shares == dict.fromkeys(Monitor.PROBLEMS, 0) | {"conflict": 0.5}


@pytest.mark.filterwarnings("ignore:.*unmatched")
def test_no_counter_falls_when_a_backfill_takes_outcomes_back():
    monitor = Monitor(TimeWindow(7 * DAY, DAY), label_timeout=3600)
    registry = registry_of(monitor)

    def counters():
        values = {}
        for family in registry.collect():
            if family.type == "counter":
                for sample in family.samples:
                    values[sample.name, str(sample.labels)] = sample.value
        return values

    monitor.log_predictions(range(100), np.arange(100), timestamp=START)
    monitor.advance(START + 7200)
    before = counters()
    assert registry.get_sample_value("streamauc_events_total", {"outcome": "expired"}) == 100
    monitor.log_labels(range(100), np.arange(100) % 2, timestamp=START + 60)
    assert monitor.counts()["expired"] == 0
    assert registry.get_sample_value("streamauc_events_total", {"outcome": "matched"}) == 100
    after = counters()
    assert len(before) >= 2
    assert all(after[series] >= count for series, count in before.items())
    monitor.reset()
    assert set(counters().values()) == {0}


WRITER = """
import sys
import streamauc

with streamauc.Monitor(streamauc.TimeWindow(86_400, 3600), store=sys.argv[1]) as monitor:
    monitor.log_predictions(range(4), [0.9, 0.4, 0.1, 0.6])
    for line in sys.stdin:
        monitor.log_labels(range(4), [int(label) for label in line.split()])
        monitor.commit()
        print("committed", flush=True)
"""


@pytest.mark.slow
def test_one_process_serves_the_store_that_another_writes(tmp_path):
    store = tmp_path / "store"
    command = [sys.executable, "-c", WRITER, store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Monitor(TimeWindow(DAY, 3600), store=store) as monitor:
        registry = registry_of(monitor, thresholds=[0.5])
        exporter, _ = client.start_http_server(0, "127.0.0.1", registry)

        def scrape():
            address = f"http://127.0.0.1:{exporter.server_port}/metrics"
            with build_opener(ProxyHandler({})).open(address) as response:
                return response.read().decode().splitlines()

        with exporter, subprocess.Popen(command, **pipes) as writer:
            try:
                assert "streamauc_auc NaN" in scrape()
                for labels, auc, found in (("1 1 0 0", 0.75, 1), ("1 0 0 1", 1.0, 2)):
                    print(labels, file=writer.stdin, flush=True)
                    assert writer.stdout.readline() == "committed\n"
                    lines = scrape()
                    assert f"streamauc_auc {auc}" in lines
                    assert f'streamauc_confusion{{outcome="tp",threshold="0.5"}} {found}.0' in lines
            finally:
                exporter.shutdown()
    assert writer.returncode == 0


def check_firing(registry, rule, expected, folder):
    """Have Prometheus's own tool run an example rule on half an hour of these values."""
    lines = client.generate_latest(registry).decode().splitlines()
    samples = [line.rpartition(" ") for line in lines if not line.startswith("#")]
    series = [{"series": name, "values": f"{value} " * 30} for name, _, value in samples]
    firing = f'sum by (group, kind, side) (ALERTS{{alertname="{rule}", alertstate="firing"}})'
    found = [{"labels": labels, "value": 1} for labels in expected]
    check = {"expr": firing, "eval_time": "20m", "exp_samples": found}
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (folder / "test.yml").write_text(json.dumps({"rule_files": [RULES], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", folder / "test.yml"], check=True)


@pytest.mark.slow
@needs_prometheus
def test_the_example_rules_fire_on_a_canary_a_low_pooled_auc_and_a_problem(tmp_path):
    y, scores, versions = canary()
    with_canary = registry_of(monitor_of(y, scores, versions))
    check_firing(with_canary, "AucLow", ['{group="canary", side="upper"}'], tmp_path)
    check_firing(with_canary, "MonitorHasProblem", [], tmp_path)
    reversed_scores = registry_of(monitor_of(y, -scores, versions), max_groups=0)
    check_firing(reversed_scores, "AucLow", ['{side="upper"}'], tmp_path)
    check_firing(
        registry_of(with_reused_ids()), "MonitorHasProblem", ['{kind="conflict"}'], tmp_path
    )


@needs_prometheus
def test_promtool_accepts_the_metrics_and_the_rules(registry, drifting):
    _, registry_with_groups = drifting
    for text in (client.generate_latest(registry), client.generate_latest(registry_with_groups)):
        subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    subprocess.run(["promtool", "check", "rules", RULES], check=True)


@pytest.mark.slow
@needs_prometheus
def test_a_real_server_reads_the_right_values(registry, tmp_path):
    exporter, _ = client.start_http_server(0, "127.0.0.1", registry)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    job = {
        "job_name": "test",
        "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}],
    }
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "scrape_configs": [job],
        "rule_files": [RULES],
    }
    (tmp_path / "config.yml").write_text(json.dumps(config))

    def query(text):
        """Wait until the server has a result, and return its value for each model."""
        url = f"http://{address}/api/v1/query?{urlencode({'query': text})}"
        for _ in range(300):
            with contextlib.suppress(OSError), build_opener(ProxyHandler({})).open(url) as response:
                result = json.load(response)["data"]["result"]
                if result:
                    return {row["metric"]["model"]: row["value"][1] for row in result}
            time.sleep(0.2)
        raise AssertionError(f"{text} has no result")

    options = (
        "--config.file=config.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
    )
    with subprocess.Popen(["prometheus", *options], cwd=tmp_path) as server:
        try:
            assert query("streamauc_auc") == {NAME: "0.75", "idle": "NaN"}
            upper = float(query('streamauc_auc_interval{side="upper"}')[NAME])
            assert upper == BinaryAccumulator().update([0, 1, 0, 1], range(4)).auc_ci()[1]
            assert query('streamauc_confusion{threshold="0.25",outcome="fp"}')[NAME] == "1"
            assert query('streamauc_rows{class="positive"}') == {NAME: "2", "idle": "0"}
            assert query('streamauc_events_total{outcome="duplicate"}') == {NAME: "1"}
            assert query('streamauc_alert_state{state="ok"}') == {NAME: "1"}
            assert "idle" in query('ALERTS{alertname="TooFewRowsOfAClass"}')
        finally:
            server.kill()
            exporter.shutdown()
            exporter.server_close()
