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

with_server = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not installed")
NAME = 'a "model"\\\n}'
DAY = 86_400
START = 20_000 * DAY


@pytest.fixture
def registry():
    monitor = Monitor(TimeWindow(3600, 60), label_timeout=600, alerts=[NoLabels(600)])
    registry = client.CollectorRegistry()
    registry.register(Collector({NAME: monitor, "idle": SlidingWindow(5)}, thresholds=[0.25]))
    assert monitor.window.thresholds == (0.25,)
    monitor.log_predictions(range(5), [0.2, 0.3, 0.6, 0.9, 0.5])
    monitor.log_labels([0, 1, 2, 3, 3], [0, 1, 0, 1, 1])
    return registry


def test_one_window_has_no_model_label():
    registry = client.CollectorRegistry()
    registry.register(Collector(SlidingWindow(5).update([0, 1], [1, 2]), prefix="fraud"))
    assert registry.get_sample_value("fraud_auc") == 1


def test_a_collected_window_still_merges_with_its_peers():
    window, peer = (TimeWindow(60, 10, max_buckets=8) for _ in range(2))
    registry = client.CollectorRegistry()
    registry.register(Collector(window, thresholds=[0.8]))
    for one in (window, peer):
        one.update(np.arange(100) % 2, np.arange(100) / 99, timestamp=0)
    assert (
        registry.get_sample_value("streamauc_confusion", {"threshold": "0.8", "outcome": "tp"})
        == 10
    )
    assert registry.get_sample_value("streamauc_confusion_exact", {"threshold": "0.8"}) == 1
    assert (peer + window).n == window.merge(peer).n == 200
    assert registry.get_sample_value("streamauc_confusion_exact", {"threshold": "0.8"}) == 0


def test_a_window_of_another_kind_exports_that_kinds_figures():
    window = TimeWindow(60, 10, of=ConfusionMatrix()).update([0, 1, 2, 2], [0, 1, 2, 0])
    registry = client.CollectorRegistry()
    registry.register(Collector(window))
    assert registry.get_sample_value("streamauc_accuracy") == 0.75
    assert registry.get_sample_value("streamauc_rows", {"class": "all"}) == 4


def test_a_window_of_a_comparison_labels_each_model():
    window = TimeWindow(60, 10, of=ComparisonAccumulator(["old", "new/2_lower"]))
    registry = client.CollectorRegistry()
    registry.register(Collector(window.update([0, 1], [[2, 1], [1, 2]])))
    for name, auc in (("old", 0), ("new/2_lower", 1)):
        assert registry.get_sample_value("streamauc_auc", {"candidate": name}) == auc
    assert registry.get_sample_value("streamauc_auc_difference", {"candidate": name}) == 1


def test_a_dict_is_read_at_each_scrape():
    registry, models = client.CollectorRegistry(), {"v1": SlidingWindow(5)}
    registry.register(Collector(models))
    models["v2"] = SlidingWindow(5).update([0, 1], [1, 2])
    assert registry.get_sample_value("streamauc_auc", {"model": "v2"}) == 1


def segmented():
    y, groups = np.arange(1200) % 2, np.repeat(["big", "big", "big", "mid", "mid", NAME], 200)
    scores = np.random.default_rng(0).normal(y)
    reference = GroupedAccumulator().update(y, scores, groups=groups)
    options = {"reference": reference, "alerts": [ScoreDrift(per_group=True, on_fire=id)]}
    window = TimeWindow(9, 1, of=GroupedAccumulator())
    monitor, registry = (
        Monitor(window, label_timeout=9, max_skew=5, **options),
        client.CollectorRegistry(),
    )
    registry.register(Collector(monitor, thresholds=[0.3], max_groups=2, malformed=lambda: 7))
    monitor.log_predictions(range(1200), scores + 2 * (groups == NAME), groups=groups, timestamp=0)
    monitor.log_labels(range(1200), y)
    monitor.advance(1)
    return monitor, registry


def test_groups_that_are_firing_or_large_get_series_of_their_own():
    monitor, registry = segmented()
    value = registry.get_sample_value
    assert value("streamauc_group_auc", {"group": "big"}) == monitor.window["big"].auc()
    assert value("streamauc_group_score_psi", {"group": NAME}) > 1
    assert value("streamauc_alert_firing_group", {"alert": "score_drift_per_group", "group": NAME})
    assert value("streamauc_group_auc", {"group": "mid"}) is None
    assert value("streamauc_groups_not_exported") == 1
    assert value("streamauc_expected_auc") == monitor.summary()["expected_auc"]
    assert value("streamauc_malformed_events_total") == 7
    assert value("streamauc_skewed_events_total") == 0


def collected(source, **options):
    registry = client.CollectorRegistry()
    registry.register(Collector(source, **options))
    return registry


def canary():
    """14,000 good rows, and 800 of a version that guesses."""
    y = np.arange(14_800) % 2
    versions = np.repeat(["stable", "canary"], [14_000, 800])
    scores = np.random.default_rng(0).normal(1.3 * y * (versions == "stable")).round(2)
    return y, scores, versions


def monitor_of(y, scores, groups):
    monitor = Monitor(TimeWindow(DAY, 3600, of=GroupedAccumulator()))
    monitor.log_predictions(range(len(y)), scores, groups=groups)
    monitor.log_labels(range(len(y)), y)
    return monitor


def mean_auc(y, scores, groups):
    return np.mean([roc_auc_score(y[groups == g], scores[groups == g]) for g in set(groups)])


def test_a_monitor_pools_its_groups_and_their_mean_is_gauc():
    y, scores, versions = canary()
    value = collected(monitor_of(y, scores, versions)).get_sample_value
    assert value("streamauc_auc") == pytest.approx(roc_auc_score(y, scores))
    assert value("streamauc_gauc") == pytest.approx(mean_auc(y, scores, versions))
    pooled = BinaryAccumulator().update(y, scores)
    assert value("streamauc_average_precision") == pytest.approx(pooled.average_precision())
    assert value("streamauc_auc_interval", {"side": "upper"}) == pytest.approx(pooled.auc_ci()[1])
    assert value("streamauc_groups") == 2


def test_a_bare_window_of_groups_exports_their_mean():
    y, scores, versions = canary()
    window = TimeWindow(DAY, 3600, of=GroupedAccumulator()).update(y, scores, groups=versions)
    value = collected(window).get_sample_value
    assert value("streamauc_auc") == pytest.approx(mean_auc(y, scores, versions))
    assert value("streamauc_gauc") == value("streamauc_auc")
    assert value("streamauc_late_rows_total") == 0


def test_a_monitor_of_a_comparison_in_groups_has_a_gauc_for_each_model():
    y, scores, versions = canary()
    window = TimeWindow(DAY, 3600, of=GroupedAccumulator(of=ComparisonAccumulator(["old", "new"])))
    monitor = Monitor(window)
    monitor.log_predictions(range(len(y)), np.stack([scores, -scores], axis=1), groups=versions)
    monitor.log_labels(range(len(y)), y)
    value = collected(monitor).get_sample_value
    new = {"candidate": "new"}
    assert value("streamauc_auc", new) == pytest.approx(roc_auc_score(y, -scores))
    assert value("streamauc_gauc", new) == pytest.approx(mean_auc(y, -scores, versions))


def test_a_monitor_says_what_it_covers():
    monitor = Monitor(TimeWindow(7 * DAY, DAY))
    value = collected(monitor).get_sample_value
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
    value = collected(with_reused_ids()).get_sample_value
    shares = {kind: value("streamauc_problem", {"kind": kind}) for kind in Monitor.PROBLEMS}
    assert shares == dict.fromkeys(Monitor.PROBLEMS, 0) | {"conflict": 0.5}


@pytest.mark.filterwarnings("ignore:.*unmatched")
def test_no_counter_falls_when_a_backfill_takes_outcomes_back():
    monitor = Monitor(TimeWindow(7 * DAY, DAY), label_timeout=3600)
    registry = collected(monitor)

    def counters():
        families = (family for family in registry.collect() if family.type == "counter")
        return {(s.name, str(s.labels)): s.value for family in families for s in family.samples}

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


def test_one_process_serves_the_store_that_another_writes(tmp_path):
    store = tmp_path / "store"
    command = [sys.executable, "-c", WRITER, store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Monitor(TimeWindow(DAY, 3600), store=store) as monitor:
        exporter, _ = client.start_http_server(0, "127.0.0.1", collected(monitor, thresholds=[0.5]))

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
    rules = str(ROOT / "examples/prometheus_rules.yml")
    (folder / "test.yml").write_text(json.dumps({"rule_files": [rules], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", folder / "test.yml"], check=True)


@with_server
def test_the_example_rules_fire_on_a_canary_a_low_pooled_auc_and_a_problem(tmp_path):
    y, scores, versions = canary()
    with_canary = collected(monitor_of(y, scores, versions))
    check_firing(with_canary, "AucLow", ['{group="canary", side="upper"}'], tmp_path)
    check_firing(with_canary, "MonitorHasProblem", [], tmp_path)
    reversed_scores = collected(monitor_of(y, -scores, versions), max_groups=0)
    check_firing(reversed_scores, "AucLow", ['{side="upper"}'], tmp_path)
    check_firing(collected(with_reused_ids()), "MonitorHasProblem", ['{kind="conflict"}'], tmp_path)


@with_server
def test_promtool_accepts_the_metrics_and_the_rules(registry):
    for own in (registry, segmented()[1]):
        text = client.generate_latest(own)
        subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    subprocess.run(
        ["promtool", "check", "rules", ROOT / "examples/prometheus_rules.yml"], check=True
    )


@with_server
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
        "rule_files": [str(ROOT / "examples/prometheus_rules.yml")],
    }
    (tmp_path / "config.yml").write_text(json.dumps(config))

    def query(text):
        for _ in range(300):
            try:
                url = f"http://{address}/api/v1/query?{urlencode({'query': text})}"
                with build_opener(ProxyHandler({})).open(url) as response:
                    if result := json.load(response)["data"]["result"]:
                        return {row["metric"]["model"]: row["value"][1] for row in result}
            except OSError:
                pass
            time.sleep(0.2)
        return None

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
