import json
import shutil
import socket
import subprocess
import time
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from processes import ROOT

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
