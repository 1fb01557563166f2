// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The handlers of the meta commands. They follow the rules in text_commands.c, which calls them.

#pragma once

#include "protocol/handler.h"

void meta_get(struct session *session, const struct request *request);
void meta_set(struct session *session, const struct request *request);
void meta_delete(struct session *session, const struct request *request);
void meta_arithmetic(struct session *session, const struct request *request);
void meta_debug(struct session *session, const struct request *request);
void meta_noop(struct session *session, const struct request *request);
