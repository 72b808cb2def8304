# Alert rules for cosnotify. List this file under `rule_files` in prometheus.yml.
# They assume that the service is scraped as the job "cosnotify".
groups:
  - name: cosnotify
    rules:
      - alert: CosnotifyDown
        expr: up{job="cosnotify"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: CosnotifyStoreFailing
        expr: cosnotify_store_failing == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses persistent events, since its store fails"
      - alert: CosnotifyDiskFillingUp
        expr: predict_linear(cosnotify_store_free_bytes[1h], 4 * 3600) < 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The store's disk on {{ $labels.instance }} will be full within four hours"
      - alert: CosnotifyMemoryNearCeiling
        expr: cosnotify_memory_used_bytes / cosnotify_max_memory_bytes > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near its memory ceiling"
      - alert: CosnotifyConsumerBehind
        # Only the 100 oldest channels have series of their own. The total stands in for the rest.
        expr: >
          cosnotify_channel_oldest_event_age_seconds > 300
          or on (job, instance) cosnotify_oldest_event_age_seconds > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "An event has waited for {{ $value | humanizeDuration }} on {{ $labels.instance }}"
          description: "`cosnotify client list --sort attention` names the consumer."
      - alert: CosnotifyEventsLost
        expr: increase(cosnotify_events_dropped_total{reason!~"filtered|purged|skipped"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Consumers on {{ $labels.instance }} have lost events ({{ $labels.reason }})"
      - alert: CosnotifyEventsRefused
        expr: rate(cosnotify_events_refused_total[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps refusing suppliers' events"
      - alert: CosnotifyClientsDropped
        expr: increase(cosnotify_teardowns_total{reason=~"delivery_failed|reconnects_exhausted|ping_failed"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has dropped clients ({{ $labels.reason }})"
          description: "`cosnotify teardown list` names them."
      - alert: CosnotifyConnectionsRefused
        expr: increase(cosnotify_connections_refused_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The service {{ $labels.service }} on {{ $labels.instance }} refuses connections"

  # A service that is no cluster has none of these series.
  - name: cosnotify-cluster
    rules:
      - alert: CosnotifyLeaseNotHeld
        expr: cosnotify_lease_held == 0
        labels: { severity: critical }
        annotations:
          summary: "The channels of {{ $labels.instance }} are paused, since it has no lease"
      - alert: CosnotifyNodeFailed
        expr: max by (job, state) (cosnotify_nodes{state=~"dead|silent"}) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A node of the cluster is {{ $labels.state }}"
      - alert: CosnotifyChannelsUnowned
        expr: max by (job) (cosnotify_unowned_channels) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No node serves {{ $value }} of the channels"
      - alert: CosnotifyLeaseLost
        expr: increase(cosnotify_leases_lost_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} was frozen or cut off for longer than its lease"
      - alert: CosnotifyLeaseUnsteady
        expr: increase(cosnotify_lease_renewals_failed_total[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} often fails to reach the database"
      - alert: CosnotifyChannelLeftAbruptly
        expr: increase(cosnotify_moves_total{kind="lost"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A channel left {{ $labels.instance }} without a hand-over, and lost its best-effort state"
