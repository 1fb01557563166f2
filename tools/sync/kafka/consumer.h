// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Sets up librdkafka.

#pragma once

#include "sync/settings.h"

#include <librdkafka/rdkafka.h>

// A consumer that commits nothing by itself, and reports an offset that is gone as an error.
int consumer_open(rd_kafka_t **consumer, const struct kafka_settings *settings,
		  struct error *error);
