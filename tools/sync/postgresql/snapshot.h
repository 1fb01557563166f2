// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Which transactions a query can see. PostgreSQL logs a commit before that, by whole seconds while
// it waits for a synchronous standby, and no LSN tells when.

#pragma once

#include "common/base/buffer.h"

// `snapshot` is the text of pg_current_snapshot(), "XMIN:XMAX:XID,XID", or empty. The log gives
// only the low half of an xid, so it must be within 2^31 of the snapshot's.
bool snapshot_shows(struct span snapshot, uint32_t xid);
