// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Lists the keys of a side's servers, with `lru_crawler metadump hash`.
//
// `all` walks memcached's LRU lists, and misses the keys that are being read, which are the ones
// that matter. `hash` walks the hash table, and has every key that is there throughout. But
// memcached 1.6.18 holds a bucket's lock while it waits for the listing's reader, which stops other
// clients. So the listing goes to a file at full speed, and nothing else is asked meanwhile.

#pragma once

#include "cli/copy/job.h"

// Adds to `list` whatever is to be done about a key of `peer`. `entry` has its key, CAS and size.
typedef int listing_visitor(struct job *job, struct peer *peer, struct entry *entry,
			    struct key_list *list, struct error *error);

int listing_read(struct job *job, struct side *side, listing_visitor *visit, struct key_list *list,
		 struct error *error);
