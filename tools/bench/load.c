// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/load.h"

#include <inttypes.h>
#include <stdlib.h>

#define SECOND_NS 1000000000
// Waking a sleeper costs the server's core, so the load sleeps only once replies have stopped.
#define SPIN_NS 200000
#define SLEEP_LIMIT_NS 1000000
#define PROGRESS_PERIOD_NS 100000000

struct load *load_create(const struct load_plan *plan) {
	size_t number_count = (size_t)LOAD_REQUEST_LIMIT * plan->keys_per_get;
	struct load *load = calloc(1, sizeof(*load) + number_count * sizeof(load->numbers[0]));
	if (load == NULL)
		return NULL;
	load->plan = *plan;
	load->random = plan->seed;
	if (stencil_init(&load->stencil, &plan->dataset, plan->keys_per_get))
		return load;
	load_destroy(load);
	return NULL;
}

static void drop_parts(struct request *request) {
	if (request->parts == NULL)
		return;
	buffer_free(request->parts);
	free(request->parts);
	request->parts = NULL;
}

void load_destroy(struct load *load) {
	for (size_t id = 0; id < LOAD_REQUEST_LIMIT; id++)
		drop_parts(&load->requests[id]);
	stencil_free(&load->stencil);
	free(load);
}

void load_reset(struct load *load, uint64_t rate) {
	load->plan.rate = rate;
	load->oldest = 0;
	memset(&load->tally, 0, sizeof(load->tally));
	atomic_store_explicit(&load->published_sent, 0, memory_order_relaxed);
}

static void keep_first(struct sample *sample, struct span text) {
	if (sample->text[0] != '\0')
		return;
	struct buffer escaped = buffer_fixed(sample->text, sizeof(sample->text));
	buffer_append_escaped(&escaped,
			      (struct span){text.data, MIN(text.length, LOAD_SAMPLE_BYTES)});
}

enum verdict load_check(struct load *load, struct request *request, struct span *text) {
	struct span whole = stencil_take_hits(&load->stencil, &request->query, *text);
	*text = whole;
	enum verdict verdict = reply_check(&load->plan.dataset, &request->query, text);
	if (UNLIKELY(verdict == REPLY_REFUSED))
		keep_first(&load->refusal_sample,
			   (struct span){whole.data, whole.length - text->length});
	return verdict;
}

void load_settle(struct load *load, struct request *request, enum verdict verdict,
		 struct span text) {
	struct load_tally *tally = &load->tally;
	if (LIKELY(verdict == REPLY_RIGHT)) {
		tally->answered++;
		tally->keys += request->query.count;
		tally->hits += request->query.hits;
		histogram_add(&tally->latency_ns, load->now_ns - request->due_ns, 1);
		load->last_reply_ns = load->now_ns;
	} else if (verdict == REPLY_UNFINISHED) {
		tally->lost++;
		request->id_was_lost = true;
	} else if (verdict == REPLY_REFUSED) {
		tally->refused++;
	} else {
		tally->wrong++;
		keep_first(&load->wrong_sample, text);
	}
	drop_parts(request);
	request->waiting = false;
	load->waiting--;
}

// Requests that left together have one latency, so the histogram is touched once for each run.
void load_settle_hits(struct load *load, const uint16_t *ids, unsigned count) {
	uint64_t settled = 0, run = 0, due_ns = 0;
	for (unsigned i = 0; i < count; i++) {
		struct request *request = &load->requests[ids[i]];
		if (UNLIKELY(!request->waiting))
			continue;
		if (request->due_ns != due_ns && run > 0) {
			histogram_add(&load->tally.latency_ns, load->now_ns - due_ns, run);
			run = 0;
		}
		due_ns = request->due_ns;
		request->waiting = false;
		run++;
		settled++;
	}
	load->tally.stray += count - settled;
	if (settled == 0)
		return;
	histogram_add(&load->tally.latency_ns, load->now_ns - due_ns, run);
	load->tally.answered += settled;
	load->tally.keys += settled;
	load->tally.hits += settled;
	load->waiting -= settled;
	load->last_reply_ns = load->now_ns;
}

// When an open loop should send its request of this number.
static uint64_t due_ns_of(const struct load *load, uint64_t number) {
	return load->start_ns + (uint64_t)((double)number * (SECOND_NS / (double)load->plan.rate));
}

void load_append_get(struct load *load, uint16_t id, struct buffer *text) {
	struct query *query = &load->requests[id].query;
	size_t length = load->stencil.get.length;
	char *room = length > 0 ? buffer_extend(text, length) : NULL;
	if (LIKELY(room != NULL))
		stencil_write_get(&load->stencil, query, room);
	else
		query_append(text, &load->plan.dataset, query);
}

uint16_t load_issue(struct load *load, unsigned count) {
	uint64_t first = load->tally.sent, now_ns = load->now_ns;
	uint64_t random = load->random;
	const struct popularity popularity = load->plan.popularity;
	uint16_t keys = load->plan.keys_per_get;
	bool paced = load->plan.rate > 0;
	for (uint64_t number = first; number < first + count; number++) {
		struct request *request = &load->requests[(uint16_t)number];
		uint32_t *numbers = &load->numbers[(size_t)(uint16_t)number * keys];
		__builtin_prefetch(&load->requests[(uint16_t)(number + 2UL * LOAD_BURST)], 1);
		request->query = (struct query){numbers, .count = keys};
		request->due_ns = paced ? MIN(due_ns_of(load, number), now_ns) : now_ns;
		request->sent_ns = now_ns;
		request->next_sequence = 0;
		request->waiting = true;
		for (unsigned i = 0; i < keys; i++)
			numbers[i] = popularity_draw(&popularity, &random);
	}
	load->random = random;
	load->waiting += count;
	load->tally.sent += count;
	atomic_store_explicit(&load->published_sent, first + count, memory_order_relaxed);
	return (uint16_t)first;
}

// A request is lost if it was sent before `limit_ns`, or when the next burst needs its id.
static void give_up_on_oldest(struct load *load, uint64_t limit_ns) {
	uint64_t oldest = load->oldest, sent = load->tally.sent;
	for (; oldest < sent; oldest++) {
		struct request *request = &load->requests[(uint16_t)oldest];
		if (!request->waiting)
			continue;
		if (request->sent_ns >= limit_ns &&
		    sent - oldest <= LOAD_REQUEST_LIMIT - LOAD_BURST)
			break;
		load_settle(load, request, REPLY_UNFINISHED, SPAN(""));
	}
	load->oldest = oldest;
}

static bool is_sending(const struct load *load) {
	return load->now_ns - load->start_ns < load->plan.duration_ns;
}

static unsigned count_due(const struct load *load) {
	const struct load_plan *plan = &load->plan;
	if (!is_sending(load))
		return 0;
	uint64_t due = plan->window - MIN(plan->window, load->waiting);
	if (plan->rate > 0) {
		double elapsed_s = (double)(load->now_ns - load->start_ns) / SECOND_NS;
		due = (uint64_t)(elapsed_s * (double)plan->rate) + 1 - load->tally.sent;
	}
	return (unsigned)MIN(due, LOAD_BURST);
}

static void rest(const struct load *load, struct transport *transport) {
	uint64_t pause_ns = SLEEP_LIMIT_NS;
	if (load->plan.rate > 0 && is_sending(load)) {
		uint64_t due_ns = due_ns_of(load, load->tally.sent);
		pause_ns = MIN(pause_ns, due_ns - MIN(due_ns, load->now_ns + SPIN_NS));
	}
	if (transport->wait != NULL && pause_ns > 0)
		transport->wait(transport, pause_ns);
}

static void show_progress(const struct load *load, struct progress *progress) {
	progress_show(progress, "%.0f s: %" PRIu64 " replies, %" PRIu64 " lost, %" PRIu64 " wrong",
		      (double)(load->now_ns - load->start_ns) / SECOND_NS, load->tally.answered,
		      load->tally.lost, load->tally.wrong);
}

// Returns how much arrived. Nothing times out while more replies may be queued, so a load that was
// itself held up does not blame the server.
static int exchange(struct load *load, struct transport *transport, struct error *error) {
	load_read_clock(load);
	uint64_t limit_ns = load->now_ns - MIN(load->now_ns, load->plan.timeout_ns);
	int received = transport->receive(transport, load, error);
	if (received < 0)
		return received;
	give_up_on_oldest(load, received < LOAD_BURST ? limit_ns : 0);
	int status = transport->send(transport, load, count_due(load), error);
	return status < 0 ? status : received;
}

static int run_to_end(struct load *load, struct transport *transport, struct progress *progress,
		      struct error *error) {
	load->start_ns = load->now_ns = clock_steady_ns();
	uint64_t busy_ns = load->now_ns, shown_ns = 0;
	while ((is_sending(load) || load->waiting > 0) && !load->out_of_step) {
		int received = exchange(load, transport, error);
		if (received < 0)
			return received;
		if (received > 0)
			busy_ns = load->now_ns;
		else if (load->now_ns - busy_ns > SPIN_NS)
			rest(load, transport);
		if (progress != NULL && load->now_ns - shown_ns > PROGRESS_PERIOD_NS) {
			shown_ns = load->now_ns;
			show_progress(load, progress);
		}
	}
	load->tally.lost += load->waiting;
	return 0;
}

int load_run(struct load *load, struct transport *transport, struct progress *progress,
	     struct error *error) {
	if (transport->start != NULL)
		transport->start(transport, load);
	int status = run_to_end(load, transport, progress, error);
	if (transport->stop != NULL)
		transport->stop(transport);
	return status;
}
