// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memcached's -o list.

#pragma once

#include "common/config/control_settings.h"

// Applies the settings' extended options. Those with no meaning here draw a warning if `warn`.
int extended_options_apply(struct control_settings *settings, bool warn, struct error *error);
