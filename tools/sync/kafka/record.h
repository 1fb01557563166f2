// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Turns one record of the topic into changes, by the rules.

#pragma once

#include "sync/core/settings.h"

#include <librdkafka/rdkafka.h>

void record_collect(const struct sync_settings *settings, const rd_kafka_message_t *record,
		    struct collector *collector);
