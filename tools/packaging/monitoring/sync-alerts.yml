# Prometheus rules for invalidators that are scraped under the job name "memlane-sync".
groups:
  - name: memlane-sync
    rules:
      - alert: MemlaneSyncDown
        expr: up{job="memlane-sync"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The invalidator {{ $labels.instance }} does not answer scrapes"
          description: "Cached values go stale until it runs again, and PostgreSQL keeps WAL for it. See systemctl status memlane-sync."

      - alert: MemlaneSyncSourceDown
        expr: memlane_sync_source_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its database or topic"
          description: "Cached values go stale meanwhile. Its log gives the cause."

      - alert: MemlaneSyncLagging
        expr: memlane_sync_source_lag_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind its source"
          description: "See whether a cache server is slow, or a replica is behind its primary."

      - alert: MemlaneSyncPartitionStuck
        expr: memlane_sync_stuck_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read {{ $value }} of its topic's partitions"
          description: "They have no leader that answers, and their keys go stale. See to the brokers."

      # A loss at the daemon's start comes before the first scrape, so increase() misses it.
      - alert: MemlaneSyncChangesLost
        expr: increase(memlane_sync_losses_total[10m]) > 0 or (memlane_sync_losses_total > 0 unless memlane_sync_losses_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has flushed keys whose changes were lost"
          description: "Expect more load on the database. The log gives the cause."

      - alert: MemlaneSyncBacklog
        expr: memlane_sync_backlog_age_seconds > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot deliver its changes to {{ $labels.server }}"
          description: "If the server can be read, it has stale values. Once the backlog is full, it will be flushed."

      - alert: MemlaneSyncServerDown
        expr: memlane_sync_server_up == 0 or memlane_sync_owes_flush == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach or flush {{ $labels.server }}"
          description: "If applications can read the server, it has stale values. The log gives the cause."

      - alert: MemlaneSyncSourceProblem
        expr: memlane_sync_source_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The source of {{ $labels.instance }} lacks a setting or a grant"
          description: "Keys may be flushed again and again. Run memlane-sync --check-config."

      - alert: MemlaneSyncWalRetained
        expr: memlane_sync_retained_wal_bytes > 4 * 2 ^ 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "PostgreSQL keeps {{ $value | humanize1024 }}B of WAL for {{ $labels.instance }}"
          description: "A cache server is down, or a transaction is long. Past max_slot_wal_keep_size the caches will be flushed."

      - alert: MemlaneSyncReloadFailed
        expr: memlane_sync_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its files"
          description: "It still uses the old rules and servers. The log gives the cause."

      - alert: MemlaneSyncSaveFailed
        expr: memlane_sync_save_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot save its position"
          description: "A restart would read the log from an old one. See to its disk."
