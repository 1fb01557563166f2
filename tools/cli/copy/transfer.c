// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/copy/transfer.h"

#include "cli/copy/items.h"
#include "cli/copy/listing.h"
#include "common/base/clock.h"
#include "libmemlane/abi.h"
#include "libmemlane/policy/mirror.h"
#include "libmemlane/transport/command.h"

#include <inttypes.h>

#define OUTPUT_LIMIT_BYTES (256 * KIBIBYTE)
// Another's lease may be that of a copy which was killed, and ends after --lease-seconds.
#define LEASE_PATIENCE_MS ((META_LEASE_S + 2) * 1000ULL)
#define LEASE_RETRY_MS 100

struct lease {
	uint64_t token; // 0 if we have none
	uint64_t mark; // of the value that fills it; 0 if it is just given back
};

static int list_key(struct job *job, struct peer *source, struct entry *entry,
		    struct key_list *list, struct error *error) {
	struct span key = entry_key(entry);
	// No client deletes it there, so it may be of any age.
	if (!side_places_at(&job->source, key, &source->address)) {
		job->counts.stray++;
		return 0;
	}
	struct peer *targets[REPLICA_LIMIT];
	size_t count = side_owners(&job->target, key, targets);
	int status = 0;
	for (size_t i = 0; i < count && status == 0; i++) {
		entry->source = source;
		entry->target = targets[i];
		if (side_places_at(&job->source, key, &targets[i]->address))
			job->counts.in_place +=
				socket_address_equal(&targets[i]->address, &source->address);
		else if (!item_key_fits(key))
			job->counts.long_key++;
		else
			status = key_list_add(list, entry, error);
	}
	return status;
}

int transfer_list(struct job *job, struct key_list *list, struct error *error) {
	return listing_read(job, &job->source, list_key, list, error);
}

// Counts a server's error for one key. Any other failure is returned.
static int count_refusal(struct job *job, int status, const struct parsed_reply *reply,
			 const struct error *error) {
	if (status != -EREMOTEIO || reply->type != REPLY_SERVER_ERROR)
		return status;
	if (span_starts_with(reply->line, SPAN("SERVER_ERROR object too large")))
		job->counts.too_large++;
	else if (span_starts_with(reply->line, SPAN("SERVER_ERROR out of memory")))
		job->counts.no_memory++;
	else if (job->counts.rejected++ == 0)
		job->rejection = *error;
	return 0;
}

// ---- The leases ----

// No other command sees the lease of a lease-get. Meta's is an empty value to `get`, so it is only
// for keys that the text protocol cannot spell.
static void ask_lease(const struct entry *entry) {
	struct buffer *output = &entry->target->output;
	if (key_needs_base64(entry_key(entry))) {
		item_put_command(entry->target, "mg", entry_key(entry), NULL);
		buffer_append_format(output, " c u N%d\r\n", META_LEASE_S);
	} else {
		buffer_append_format(output, "lease-get %.*s\r\n", SPAN_FORMAT(entry_key(entry)));
	}
}

static int receive_lease(struct job *job, const struct entry *entry, struct lease *lease,
			 struct key_list *leased, struct error *error) {
	struct parsed_reply reply;
	int status = remote_read_reply(&entry->target->remote, &reply, error);
	if (status < 0)
		return count_refusal(job, status, &reply, error);
	if (reply.won_lease)
		lease->token = reply.cas;
	else if (reply.lease_is_taken)
		return key_list_add(leased, entry, error);
	else
		job->counts.present++;
	return 0;
}

// ---- The fills ----

// An exptime above 30 days is a Unix time, by the target's clock.
static int64_t exptime_of(const struct peer *target, uint64_t ttl_s) {
	if (ttl_s <= EXPTIME_RELATIVE_LIMIT_S)
		return (int64_t)ttl_s;
	uint64_t now_s = target->time_s + (clock_steady_ms() - target->time_read_ms) / 1000;
	return (int64_t)MIN(now_s + ttl_s, INT32_MAX);
}

static void put_fill(const struct entry *entry, const struct lease *lease,
		     const struct parsed_reply *item, int64_t exptime) {
	struct buffer *output = &entry->target->output;
	if (key_needs_base64(entry_key(entry))) {
		item_put_command(entry->target, "ms", entry_key(entry), &item->data);
		buffer_append_format(output, " C%" PRIu64 " F%" PRIu64 " T%" PRId64, lease->token,
				     item->flags, exptime);
	} else {
		buffer_append_format(output,
				     "lease-set %.*s %" PRIu64 " %" PRIu64 " %" PRId64 " %zu",
				     SPAN_FORMAT(entry_key(entry)), lease->token, item->flags,
				     exptime, item->data.length);
	}
	if (item->version != 0)
		buffer_append_format(output, " V%" PRIu64, item->version);
	buffer_append_format(output, " E%" PRIu64 "\r\n", lease->mark);
	buffer_append(output, item->data);
	buffer_append(output, SPAN("\r\n"));
}

// Without a value to copy, it gives the lease back, by a fill that has already expired.
static int forward_value(struct job *job, const struct entry *entry, struct lease *lease,
			 uint64_t asked_ms, struct error *error) {
	struct parsed_reply item;
	int found = item_receive(entry->source, entry_key(entry), &item, error);
	int status = count_refusal(job, MIN(found, 0), &item, error);
	if (status < 0)
		return status;
	uint64_t lost_s = COPY_TTL_MARGIN_S + (clock_steady_ms() - asked_ms) / 1000;
	if (found > 0 && (item.ttl_s == 0 || item.ttl_s > lost_s))
		lease->mark = item_mark(entry->source, &item);
	job->counts.gone += found == 0;
	job->counts.expiring += found > 0 && lease->mark == 0;
	if (lease->mark != 0)
		put_fill(entry, lease, &item,
			 exptime_of(entry->target, item.ttl_s != 0 ? item.ttl_s - lost_s : 0));
	else
		put_fill(entry, lease, &(struct parsed_reply){.data = SPAN("")}, -1);
	return entry->target->output.length < OUTPUT_LIMIT_BYTES ? 0
								 : peer_flush(entry->target, error);
}

static int receive_fill(struct job *job, const struct entry *entry, const struct lease *lease,
			struct error *error) {
	struct parsed_reply reply;
	int status = remote_read_reply(&entry->target->remote, &reply, error);
	if (lease->mark == 0)
		return status == -EREMOTEIO ? 0 : status;
	if (status < 0)
		return count_refusal(job, status, &reply, error);
	if (reply.type != REPLY_STORED && reply.type != REPLY_META_HEADER) {
		job->counts.written++;
		return 0;
	}
	job->counts.copied++;
	struct entry copy = *entry;
	copy.cas = lease->mark;
	return key_list_add(&job->copied, &copy, error);
}

// ---- A batch ----

static int take_leases(struct job *job, const struct batch *batch, struct lease *leases,
		       struct key_list *leased, struct error *error) {
	for (size_t i = 0; i < batch->count; i++)
		ask_lease(&batch->entries[i]);
	int status = side_flush(&job->target, error);
	for (size_t i = 0; i < batch->count && status == 0; i++)
		status = receive_lease(job, &batch->entries[i], &leases[i], leased, error);
	return status;
}

static int send_fills(struct job *job, const struct batch *batch, struct lease *leases,
		      struct error *error) {
	for (size_t i = 0; i < batch->count; i++)
		if (leases[i].token != 0)
			item_ask(batch->entries[i].source, entry_key(&batch->entries[i]));
	uint64_t asked_ms = clock_steady_ms();
	int status = side_flush(&job->source, error);
	for (size_t i = 0; i < batch->count && status == 0; i++)
		if (leases[i].token != 0)
			status =
				forward_value(job, &batch->entries[i], &leases[i], asked_ms, error);
	return status < 0 ? status : side_flush(&job->target, error);
}

static int transfer_batch(struct job *job, const struct batch *batch, void *leased,
			  struct error *error) {
	struct lease leases[BATCH_LIMIT] = {0};
	int status = take_leases(job, batch, leases, leased, error);
	if (status == 0)
		status = send_fills(job, batch, leases, error);
	for (size_t i = 0; i < batch->count && status == 0; i++)
		if (leases[i].token != 0)
			status = receive_fill(job, &batch->entries[i], &leases[i], error);
	return status < 0 ? status : items_finish(&job->source, error);
}

int transfer_run(struct job *job, struct key_list *list, const char *stage, struct error *error) {
	struct key_list leased = {0};
	int status = job_run_batches(job, list, stage, transfer_batch, &leased, error);
	uint64_t deadline_ms = clock_steady_ms() + LEASE_PATIENCE_MS;
	while (status == 0 && leased.count > 0 && clock_steady_ms() < deadline_ms) {
		struct key_list again = leased;
		leased = (struct key_list){0};
		sleep_ms(LEASE_RETRY_MS);
		status = job_run_batches(job, &again, NULL, transfer_batch, &leased, error);
		key_list_free(&again);
	}
	job->counts.leased += leased.count;
	key_list_free(&leased);
	return status;
}
