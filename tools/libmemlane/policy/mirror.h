// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The last steps of a write, for clusters that are drained or a mirror. docs/migration.md explains
// why each is needed.
//
// 1. Values are copied into such a cluster, by `memlane copy` and by step 2. A copy that was read
//    before this write ran can arrive after this write's delete. So the delete is sent again once
//    the write has its answers.
// 2. For a mirror, the key is read from its own server and added to the mirror's. It is then read
//    again, and the copy is deleted unless it is still right. A lease would save that read, but on
//    memcached, which is the mirror after a cutover, other clients take a lease for a value.

#pragma once

#include "libmemlane/policy/operation.h"

// A server counts TTLs in whole seconds, so it reports up to a second more than is left. With up to
// a second for the way, a copy whose TTL is this much shorter never outlives its original.
#define COPY_TTL_MARGIN_S 2

// Runs whenever the write has all its answers. If it then has none outstanding, it is over.
void mirror_continue(struct operation *operation);
void mirror_free(struct operation *operation);
