// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The `watch` command. From its OK on, the session only prints lines, and ignores its input.

#pragma once

#include "protocol/handler.h"

void text_watch(struct session *session, const struct request *request);

// One step of a session that has a watcher.
void watch_step(struct session *session);
// Closes the session's watcher, if it has one.
void watch_end(struct session *session);
