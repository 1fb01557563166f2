// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The reply that a meta command's flags ask for. What a hit needs is inline, for the lcores.

#pragma once

#include "common/proto/meta.h"
#include "common/proto/reply.h"

// What a reply can report. It leaves out any flag that is not in `reported`, except k and O, which
// only echo the request.
struct meta_facts {
	uint64_t reported; // META_FLAG bits
	uint64_t cas;
	uint64_t client_flags;
	uint64_t value_bytes;
	uint64_t version;
	uint32_t idle_s;
	uint32_t now_s;
	// Flags act from left to right, so t reports the deadline as it was before N and T, between
	// them, or after them, according to where t stands.
	uint32_t previous_deadline_s;
	uint32_t interim_deadline_s;
	uint32_t deadline_s;
	bool created;
	bool fetched_before;
	bool stale;
	bool won;
	bool already_won;
};

// What mg reports of an item that it leaves as it is. The CAS and the version are read only if
// asked for.
static inline struct meta_facts meta_facts_of(const struct reader *reader, const struct meta *meta,
					      const struct item *item) {
	uint8_t state = item_state(item);
	uint32_t deadline_s = item_deadline_s(item);
	bool needs_cas = meta->given & (META_FLAG('c') | META_FLAG('C'));
	return (struct meta_facts){
		.reported = UINT64_MAX,
		.cas = needs_cas ? item_cas(reader->store, item) : 0,
		.client_flags = item_flags(item),
		.value_bytes = item_value_bytes(item),
		.version = meta_has(meta, 'V') ? item_number(item, SHAPE_VERSION) : 0,
		.now_s = reader->now_s,
		.deadline_s = deadline_s,
		.previous_deadline_s = deadline_s,
		.stale = state & STATE_STALE,
		.already_won = state & STATE_WON,
	};
}

static inline char *put_flag(char *target, char letter, uint64_t number) {
	target[0] = ' ';
	target[1] = letter;
	return put_number(target + 2, number);
}

// The flag k, with the key as the request wrote it.
static inline char *put_key_flag(char *target, const struct meta *meta) {
	struct span key = meta->written_key;
	span_copy_to(put_bytes(target, SPAN(" k")), key);
	target += strlen(" k") + key.length;
	return UNLIKELY(meta_has(meta, 'b')) ? put_bytes(target, SPAN(" b")) : target;
}

// The deadline that a t reports, after the flags N and T that stand in front of it.
static inline uint32_t reported_deadline_s(const struct meta *meta,
					   const struct meta_facts *facts) {
	if (LIKELY(!meta_has(meta, 'T') && !facts->created))
		return facts->previous_deadline_s;
	bool follows_touch = meta_precedes(meta, 'T', 't');
	bool follows_creation = facts->created && meta_precedes(meta, 'N', 't');
	if (!follows_touch && !follows_creation)
		return facts->previous_deadline_s;
	bool stands_between = facts->created && meta_has(meta, 'T') && meta_has(meta, 'N') &&
			      follows_touch != follows_creation;
	return stands_between ? facts->interim_deadline_s : facts->deadline_s;
}

static inline char *put_ttl_flag(char *target, uint32_t deadline_s, uint32_t now_s) {
	return deadline_s == DEADLINE_NEVER
		       ? put_bytes(target, SPAN(" t-1"))
		       : put_flag(target, 't', deadline_s - MIN(deadline_s, now_s));
}

static inline char *put_fact(char *target, char letter, const struct meta *meta,
			     const struct meta_facts *facts) {
	// Nearly every client asks for these two, and a comparison is quicker than a jump table.
	if (letter == 'f')
		return put_flag(target, 'f', facts->client_flags);
	if (letter == 't')
		return put_ttl_flag(target, reported_deadline_s(meta, facts), facts->now_s);
	switch (letter) {
	case 'c':
		return put_flag(target, 'c', facts->cas);
	case 'h':
		return put_flag(target, 'h', facts->fetched_before);
	case 'k':
		return put_key_flag(target, meta);
	case 'O':
		return put_bytes(put_bytes(target, SPAN(" ")), meta->opaque);
	case 'l':
		return put_flag(target, 'l', facts->idle_s);
	case 's':
		return put_flag(target, 's', facts->value_bytes);
	case 'V':
		return put_flag(target, 'V', facts->version);
	default:
		return target;
	}
}

// The flags that follow a reply's code, and the line's end.
static inline char *put_meta_flags(char *target, const struct meta *meta,
				   const struct meta_facts *facts) {
	uint64_t reported = facts->reported | META_FLAG('k') | META_FLAG('O');
	const char *order = meta->order;
	for (char letter; (letter = *order++) != '\0';) {
		if (facts->reported == UINT64_MAX || (reported & META_FLAG(letter)))
			target = put_fact(target, letter, meta, facts);
	}
	if (UNLIKELY(facts->already_won))
		target = put_bytes(target, SPAN(" Z"));
	if (UNLIKELY(facts->stale))
		target = put_bytes(target, SPAN(" X"));
	if (UNLIKELY(facts->won))
		target = put_bytes(target, SPAN(" W"));
	return put_bytes(target, SPAN("\r\n"));
}

static inline bool meta_wants_value(const struct meta *meta, const struct meta_facts *facts) {
	bool client_has_it = meta_has(meta, 'C') && meta->compare_cas == facts->cas;
	return meta_has(meta, 'v') && !client_has_it;
}

static inline char *put_meta_line(char *target, const struct meta *meta,
				  const struct meta_facts *facts, size_t value_bytes,
				  bool with_value) {
	target = LIKELY(with_value) ? put_number(put_bytes(target, SPAN("VA ")), value_bytes)
				    : put_bytes(target, SPAN("HD"));
	return put_meta_flags(target, meta, facts);
}

// mg's reply to a hit.
static inline char *put_meta_hit(char *target, const struct meta *meta,
				 const struct meta_facts *facts, const struct store *store,
				 const struct item *item) {
	struct item_value value = item_value_of(item);
	bool with_value = meta_wants_value(meta, facts);
	target = put_meta_line(target, meta, facts, value.bytes.length, with_value);
	return LIKELY(with_value) ? put_data(target, store, value) : target;
}

// These append what the put functions write.
void meta_reply_item(struct buffer *output, const struct meta *meta, const struct meta_facts *facts,
		     const struct store *store, const struct item *item);
void meta_reply_key(struct buffer *output, const struct meta *meta);
void meta_reply_flags(struct buffer *output, const struct meta *meta,
		      const struct meta_facts *facts);

// A reply that reports nothing of an item, such as EN or NF.
void meta_reply_code(struct buffer *output, const struct meta *meta, const char *code);
