// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Compares what two configuration files say about TLS, passwords and --udp-allow. A file with a
// mistake has no settings to compare, so this looks at the lines, and takes every doubt for a
// difference.

#pragma once

#include <stdbool.h>

// It reads both files from their start. A descriptor that is -1 differs from every other.
bool protection_is_same(int left, int right);
