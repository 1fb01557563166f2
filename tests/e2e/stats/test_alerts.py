# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The alert rules that look back in time, on made-up histories in promtool."""

import itertools

from harness.alerts import check, firing


def series(name, instance, values, **labels):
    text = ",".join(f'{label}="{word}"' for label, word in dict(labels, instance=instance).items())
    return {"series": f"memlane_{name}{{{text}}}", "values": " ".join(map(str, values))}


def gets(instance, before, after, a_minute=60000):
    """The hit ratio changes after 100 minutes. One plane has the hits, and the other the misses."""
    hits = [round(a_minute * (before if minute < 100 else after)) for minute in range(210)]
    counts = {("hits", "dataplane"): hits, ("misses", "control"): [a_minute - n for n in hits]}
    return [series(f"get_{kind}_total", instance,
                   itertools.accumulate(counts.get((kind, plane), [0] * len(hits))), plane=plane)
            for kind in ("hits", "misses") for plane in ("control", "dataplane")]


def test_a_fall_in_the_hit_ratio_alerts_if_the_database_would_feel_it(tmp_path):
    inputs = [*gets("fourfold", .99, .96), *gets("ten-points", .7, .58), *gets("cold", .95, .2),
              *gets("slight", .9, .85), *gets("one-point", .999, .99), *gets("risen", .7, .99),
              *gets("idle", .99, 0, a_minute=300)]
    fallen = [("HitRatioFell", name) for name in ("fourfold", "ten-points", "cold")]
    check(tmp_path, inputs, firing(99), firing(112, *fallen),
          firing(205, ("HitRatioLow", "cold")))


def test_what_waits_for_the_operator_alerts(tmp_path):
    day_s = 86400
    inputs = [series("restart_pending", "forgotten", [2] * 70),
              series("restart_pending", "restarted", [1] * 40 + [0] * 30),
              series("resize_failed", "full", [0] * 50 + [1] * 20),
              series("ssl_cert_seconds_left", "old", [6 * day_s] * 70),
              series("ssl_cert_seconds_left", "new", [8 * day_s] * 70),
              series("router_ssl_cert_seconds_left", "router", [6 * day_s] * 70)]
    old = ("CertificateExpiring", "old"), ("RouterCertificateExpiring", "router")
    check(tmp_path, inputs, firing(35, *old),
          firing(65, *old, ("RestartPending", "forgotten"), ("ResizeFailed", "full")))
