# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The parts of tools/benchmark.

rig, links, trials and table start the servers, repeat the runs and print the results. The other
modules hold its sections: one function for each table, whose docstring is its line in --help.
"""
