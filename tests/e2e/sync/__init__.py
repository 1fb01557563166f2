# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The suite of memlane-sync."""
