# Prometheus rules for routers that are scraped under the job name "memlane-router".
groups:
  - name: memlane-router
    rules:
      - alert: MemlaneRouterDown
        expr: up{job="memlane-router"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The router {{ $labels.instance }} does not answer scrapes"
          description: "Its host has no cache, and its spool is not replayed. See systemctl status memlane-router."

      - alert: MemlaneRouterServerDown
        expr: count by (job, server) (memlane_router_server_up == 0) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} routers do not read {{ $labels.server }}"
          description: "If all routers say so, see the server. Otherwise see their network."

      - alert: MemlaneRouterSpoolGrowing
        expr: delta(memlane_router_server_spool_bytes[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps spooling deletes for {{ $labels.server }}"
          description: "Bring the server back before the spool is full, or it will be flushed."

      - alert: MemlaneRouterFlushPending
        expr: memlane_router_server_needs_flush == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will flush {{ $labels.server }} when it returns"
          description: "The server will start empty, so expect its load on the database."

      - alert: MemlaneRouterUdpShareLow
        expr: rate(memlane_router_server_reads_tcp_total[5m]) - rate(memlane_router_server_reads_udp_total[5m]) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reads {{ $labels.server }} mostly over TCP"
          description: "The server has UDP off, udp-allow or a firewall drops it, or the values are large."

      - alert: MemlaneRouterUdpLoss
        expr: rate(memlane_router_server_udp_requests_lost_total[5m]) / rate(memlane_router_server_udp_requests_total[5m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses {{ $value | humanizePercentage }} of its UDP requests to {{ $labels.server }}"
          description: "Each is asked again over TCP, after a wait. See memlane top on the server."

      - alert: MemlaneRouterReloadFailed
        expr: memlane_router_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its cluster file"
          description: "It still uses the old servers, so it may place keys differently from other routers. The log gives the cause."

      - alert: MemlaneRouterCertificateExpiring
        expr: memlane_router_ssl_cert_seconds_left < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The router {{ $labels.instance }} has a certificate with {{ $value | humanizeDuration }} left"
          description: "Replace its files, and send refresh_certs."
