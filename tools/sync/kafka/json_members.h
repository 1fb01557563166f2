// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Finds the members of a JSON object without building it. Jansson would build all of a record, most
// of which no rule wants, and would round or refuse the numbers that a column can hold.

#pragma once

#include "sync/core/cursor.h"

// The members of `object`, or a cursor that has overrun if it is not one.
struct cursor json_members_of(struct span object);

// Gives a name without its quotes and a value as it is written. False after the last, and at text
// that is not JSON, which also sets `overrun`.
bool json_take_member(struct cursor *members, struct span *name, struct span *value);
