# Rules for streamauc.integrations.prometheus. Set the floors to suit your model.
groups:
  - name: streamauc
    rules:
      # The monitor's own alerts allow for noise and for repeated looks, so prefer them.
      - alert: MonitorAlertFiring
        expr: streamauc_alert_state{state="firing"} == 1
        annotations:
          summary: "{{ $labels.alert }} is firing"
      # A 95% interval misses by chance in one window of 40, so keep this floor well under normal.
      - alert: AucLow
        expr: streamauc_auc_interval{side="upper"} < 0.7
        for: 15m
        annotations:
          summary: "The AUC is at most {{ $value }}"
      # Without both classes the AUC is NaN, and no comparison fires on that.
      - alert: TooFewRowsOfAClass
        expr: streamauc_rows < 30
        for: 1h
        annotations:
          summary: "The window has only {{ $value }} {{ $labels.class }} rows"
      - alert: EventsEvicted
        expr: increase(streamauc_events_total{outcome="evicted"}[10m]) > 0
        annotations:
          summary: "max_pending is too low, which can bias the AUC"
