// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// An event parser with rules for the tables in logs/, for the units and the fuzzer.

#pragma once

#include "sync/binlog/events.h"

struct log_rig {
	struct sync_counters counters;
	struct event_parser parser;
	struct error error;
};

// The rules, under that source.
const struct sync_settings *log_rig_settings(enum source_kind source);

// Whatever a log holds, no key may be one that could inject a command.
void log_rig_check_changes(const struct collector *collector);

// End it with event_parser_free().
void log_rig_open(struct log_rig *rig, enum source_kind source);

// Parses a copy of exactly the event's size, so that ASan sees any read past its end. Of a
// compressed transaction it gives the outcome of the last event that has one.
int log_rig_parse(struct log_rig *rig, struct span event);

// The same for an event without a checksum. It gets a right one, if the parser expects one.
int log_rig_parse_with_checksum(struct log_rig *rig, struct span event);
