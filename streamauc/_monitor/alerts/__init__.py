"""The rules that a monitor checks, and their states. Nothing here touches the store.

- `base` has what all alerts share. Start there to add one.
- `on_labels`, `challenger` and `on_scores` have the public alerts.
- `noise` measures the noise of the metrics that they watch.
- `seasonality` learns which scores are usual at each hour, in the form of `histograms`.
- `states` turns the alerts' verdicts into states and events, and saves them.
"""
