# Rules for streamauc.integrations.prometheus. Set the floors to suit your model.
groups:
  - name: streamauc
    rules:
      # The monitor's own alerts allow for noise and for repeated looks, so prefer them.
      - alert: MonitorAlertFiring
        expr: streamauc_alert_state{state="firing"} == 1
        annotations:
          summary: "{{ $labels.alert }} is firing"
      # While events are being lost, the other metrics may be wrong.
      - alert: MonitorHasProblem
        expr: streamauc_problem > 0
        for: 15m
        annotations:
          summary: "{{ $value | humanizePercentage }} of recent events: {{ $labels.kind }}"
          description: "`streamauc show` on the monitor's store gives the cause and the remedy."
      # A 95% interval misses by chance in one window of 40, so keep this floor well under normal.
      # A small group, such as a canary, hardly moves the pooled AUC, so each group is checked too.
      - alert: AucLow
        expr: >
          streamauc_auc_interval{side="upper"} < 0.7
          or streamauc_group_auc_interval{side="upper"} < 0.7
        for: 15m
        annotations:
          summary: "The AUC{{ with $labels.group }} of {{ . }}{{ end }} is at most {{ $value }}"
      # Without both classes the AUC is NaN, and no comparison fires on that.
      - alert: TooFewRowsOfAClass
        expr: streamauc_rows < 30
        for: 1h
        annotations:
          summary: "The window has only {{ $value }} {{ $labels.class }} rows"
      # The span waits for labels. Set this well above the time that yours take.
      - alert: ResultsAreStale
        expr: time() - streamauc_covers_until_timestamp_seconds > 3 * 86400
        annotations:
          summary: "The newest result is {{ $value | humanizeDuration }} old"
