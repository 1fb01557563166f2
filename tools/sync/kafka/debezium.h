// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Debezium's change events in JSON, with or without their schemas. Each has a row before and after
// a change, so rules apply to them as they do to a database's own log.

#pragma once

#include "sync/core/settings.h"

// Whether a record's value is such an event.
bool debezium_recognises(struct span value);

// Collects the changes of one record, or notes their loss. A null key or value has no `data`.
void debezium_collect(const struct sync_settings *settings, struct span key, struct span value,
		      struct collector *collector);
