// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// First-in, first-out lists of one slab's items, linked through the items themselves. The caller
// holds the slab's lock.

#pragma once

#include "store/slab.h"

struct list {
	uint32_t front; // the oldest
	uint32_t back;
};

// Which pair of an item's links a list uses.
enum list_kind {
	LIST_QUEUE,
	LIST_TIMER,
};

static inline struct list_links *item_links(struct item *item, enum list_kind kind) {
	return kind == LIST_QUEUE ? &item->queue : item_field(item, SHAPE_TIMER);
}

static inline struct item *list_front(const struct slab *slab, const struct list *list) {
	return list->front != 0 ? slab_chunk(slab, list->front) : NULL;
}

// Makes the neighbours that `links` names point at `after_previous` and `before_next`.
static inline void list_rejoin(const struct slab *slab, struct list *list, enum list_kind kind,
			       struct list_links links, uint32_t after_previous,
			       uint32_t before_next) {
	if (links.previous != 0)
		item_links(slab_chunk(slab, links.previous), kind)->next = after_previous;
	else
		list->front = after_previous;
	if (links.next != 0)
		item_links(slab_chunk(slab, links.next), kind)->previous = before_next;
	else
		list->back = before_next;
}

// Puts an item where its own links say it is: a new one, or the copy of one that has moved.
static inline void list_enter(const struct slab *slab, struct list *list, enum list_kind kind,
			      struct item *item) {
	uint32_t name = slab_chunk_name(slab, item);
	list_rejoin(slab, list, kind, *item_links(item, kind), name, name);
}

static inline void list_append(const struct slab *slab, struct list *list, enum list_kind kind,
			       struct item *item) {
	*item_links(item, kind) = (struct list_links){list->back, 0};
	list_enter(slab, list, kind, item);
}

static inline void list_remove(const struct slab *slab, struct list *list, enum list_kind kind,
			       struct item *item) {
	struct list_links links = *item_links(item, kind);
	list_rejoin(slab, list, kind, links, links.next, links.previous);
}
