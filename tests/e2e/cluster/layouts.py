# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Cluster files with one server in each part, so that every key has the same servers."""

# A client with one of these addresses reads that replica first.
AT_FIRST, AT_SECOND = "10.9.9.2", "10.9.9.3"


def replicas(*servers):
    return "[pool main]\n" + "".join(f"replica = {server}\n" for server in servers)


def guttered(server, gutter):
    return f"[pool main]\nservers = {server}\n[gutter spare]\nservers = {gutter}\nttl = 30s\n"


def neighbours(own, other):
    return (f"[pool a]\ncluster = a\nservers = {own}\n"
            f"[pool b]\ncluster = b\nservers = {other}\n")


def warming(cold, warm):
    return "[cluster a]\nmode = cold\nwarm-from = b\n" + neighbours(cold, warm)
