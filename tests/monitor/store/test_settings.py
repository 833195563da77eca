"""Settings that cannot work are refused."""

import pytest

from streamauc import Monitor, TimeWindow

pytestmark = pytest.mark.filterwarnings("ignore::streamauc.UndefinedMetricWarning")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"timeout_label": 0}, "timeout_label needs a label_timeout"),
        ({"timeout_label": "no", "label_timeout": 9}, "not one of the window's labels"),
        ({"timeout_label": 0, "label_timeout": 100, "wait_for_labels": False}, "delay to 100 s"),
        ({"label_timeout": 0}, "label_timeout must be"),
        ({"max_pending": 0}, "max_pending must be"),
        ({"relabel": "yes"}, "relabel must be"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Monitor(TimeWindow(100, 10), **options)
