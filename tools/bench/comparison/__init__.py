# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The parts of tools/benchmark."""
