# Prometheus rules for servers that are scraped under the job name "memlane".
groups:
  - name: memlane
    rules:
      - alert: MemlaneDown
        expr: up{job="memlane"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          description: "See systemctl status memlane-control. Deletes are being lost."

      - alert: MemlaneUnhealthy
        expr: memlane_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer gets as it should, or cannot write"
          description: "Its /health page names the fault."

      - alert: MemlaneQueueNotPolled
        expr: memlane_queue_polled == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Queue {{ $labels.queue }} of {{ $labels.instance }} is not polled"
          description: "The data plane is down, or something else has CPU {{ $labels.cpu }}."

      - alert: MemlaneLinkDown
        expr: memlane_port_link_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The link of {{ $labels.port }} on {{ $labels.instance }} is down"
          description: "Check the cable and the switch."

      - alert: MemlaneReadersStalled
        expr: memlane_readers_stalled == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reuse memory"
          description: "The data plane is stopped or starved of CPU, and sets fail. Restart it."

      - alert: MemlaneWritesRefused
        expr: rate(memlane_pool_no_memory_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} of {{ $labels.instance }} refuses writes"
          description: "It is full and may not evict. Raise its share, or shorten its TTLs."

      - alert: MemlaneCoreBusy
        expr: sum without (port, queue) (rate(memlane_queue_busy_seconds_total[5m])) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "CPU {{ $labels.cpu }} of {{ $labels.instance }} is {{ $value | humanizePercentage }} busy"
          description: "See memlane top. Add cores, or spread the load if one queue has most of it."

      - alert: MemlaneNicDrops
        expr: rate(memlane_port_missed_total[5m]) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.port }} on {{ $labels.instance }} drops packets before they are polled"
          description: "A receive ring overflows. memlane top shows which core is behind."

      - alert: MemlaneRequestsDropped
        expr: sum without (plane) (rate(memlane_udp_dropped_total{reason=~"not_allowed|rate_limited|handoff_full|no_buffer|transmit"}[5m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops UDP requests ({{ $labels.reason }})"
          description: "Clients wait for a timeout on each of them."

      - alert: MemlaneFastPathBypassed
        expr: sum without (plane) (rate(memlane_udp_answered_control_total[5m])) * memlane_dataplane_attached > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "UDP reaches the kernel of {{ $labels.instance }} beside its data plane"
          description: "Clients use an address or a port that the data plane does not serve."

      - alert: MemlaneGuardsEvicted
        expr: sum without (plane) (rate(memlane_guard_evictions_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} ends hold-offs and tombstones early"
          description: "Stale values can be stored again. Raise memory-limit."

      - alert: MemlaneConnectionsNearLimit
        expr: memlane_connections / memlane_connection_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is close to its limit of connections"
          description: "Raise conn-limit and reload."

      - alert: MemlaneReloadFailed
        expr: memlane_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its configuration file"
          description: "The file has a mistake, and earlier settings are in force. The log gives the line."

      - alert: MemlaneRestartPending
        expr: memlane_restart_pending > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has settings that wait for a restart"
          description: "memlane stats settings names them, as restart_pending_keys. A restart keeps the items."

      - alert: MemlaneResizeFailed
        expr: memlane_resize_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not change the size of its store"
          description: "It serves at another size than was asked for. The log gives the cause."

      - alert: MemlaneCertificateExpiring
        expr: memlane_ssl_cert_seconds_left < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has {{ $value | humanizeDuration }} left"
          description: "Replace its files, and send refresh_certs."

      # A server with 10 gets a second or fewer has no ratio, since a few misses would swing it.
      - record: instance:memlane_miss_ratio:rate5m
        expr: >
          sum without (plane) (rate(memlane_get_misses_total[5m]))
          / (sum without (plane) (rate(memlane_get_hits_total[5m]) + rate(memlane_get_misses_total[5m])) > 10)

      - record: instance:memlane_miss_ratio:usual
        expr: avg_over_time(instance:memlane_miss_ratio:rate5m[1h] offset 30m)

      # The database feels the misses: from 99% of hits to 96% is four times its load. So the miss
      # ratio must have doubled, but a rise of 10 points is always enough, and one of 2 never.
      - alert: MemlaneHitRatioFell
        expr: >
          instance:memlane_miss_ratio:rate5m - instance:memlane_miss_ratio:usual
          > clamp(instance:memlane_miss_ratio:usual, 0.02, 0.1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The hit ratio of {{ $labels.instance }} has fallen by {{ $value | humanizePercentage }} of its gets"
          description: "memlane top shows why reads miss, and whose they are."

      - alert: MemlaneHitRatioLow
        expr: instance:memlane_miss_ratio:rate5m > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} misses {{ $value | humanizePercentage }} of its gets"
          description: "memlane top shows why reads miss, and whether more memory would help."
