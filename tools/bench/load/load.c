// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Issues a load's requests, matches replies to them, and paces the run.

#include "bench/load/load.h"

#include "common/base/assertions.h"

#include <inttypes.h>
#include <stdlib.h>

#define SECOND_NS 1000000000
// The server's core pays for waking a load that sleeps, which would lower the server's rate. So a
// load sleeps only when no reply has come for this long.
#define SPIN_NS 200000
#define SLEEP_LIMIT_NS 1000000
#define PROGRESS_PERIOD_NS 100000000
#define END_LINE "END\r\n"
#define MESSAGE_LIMIT_BYTES ((size_t)UINT16_MAX * DATAGRAM_BODY_BYTES)

struct load *load_create(const struct load_plan *plan) {
	size_t number_count = (size_t)LOAD_REQUEST_LIMIT * plan->keys_per_get;
	struct load *load = calloc(1, sizeof(*load) + number_count * sizeof(load->numbers[0]));
	if (load == NULL)
		return NULL;
	load->plan = *plan;
	load->random = plan->seed;
	if (template_init(&load->template, &plan->dataset, plan->form,
			  (struct query){load->numbers, .count = plan->keys_per_get}))
		return load;
	load_destroy(load);
	return NULL;
}

static void drop_parts(struct load_request *request) {
	if (request->parts == NULL)
		return;
	buffer_free(request->parts);
	free(request->parts);
	request->parts = NULL;
}

void load_destroy(struct load *load) {
	for (size_t id = 0; id < LOAD_REQUEST_LIMIT; id++)
		drop_parts(&load->requests[id]);
	template_free(&load->template);
	free(load);
}

void load_reset(struct load *load, uint64_t rate) {
	load->plan.rate = rate;
	load->oldest = load->stream_replies = 0;
	memset(&load->counts, 0, sizeof(load->counts));
	atomic_store_explicit(&load->published_sent, 0, memory_order_relaxed);
}

// When an open loop should send the request with this number.
static uint64_t due_ns_of(const struct load *load, uint64_t number) {
	return load->start_ns + (uint64_t)((double)number * (SECOND_NS / (double)load->plan.rate));
}

uint16_t load_issue(struct load *load, unsigned count) {
	// Local copies stay in registers, since the stores below cannot be to them.
	uint64_t first = load->counts.sent, now_ns = load->now_ns;
	uint64_t random = load->random;
	const struct popularity popularity = load->plan.popularity;
	uint16_t keys = load->plan.keys_per_get;
	bool paced = load->plan.rate > 0;
	for (uint64_t number = first; number < first + count; number++) {
		struct load_request *request = &load->requests[(uint16_t)number];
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
	load->counts.sent += count;
	atomic_store_explicit(&load->published_sent, first + count, memory_order_relaxed);
	return (uint16_t)first;
}

uint16_t load_append_get(struct load *load, struct buffer *text) {
	uint16_t id = load_issue(load, 1);
	struct query *query = &load->requests[id].query;
	size_t length = load->template.get.length;
	char *space = length > 0 ? buffer_extend(text, length) : NULL;
	if (LIKELY(space != NULL))
		template_write_get(&load->template, query, space);
	else
		query_append(text, &load->plan.dataset, load->plan.form, query);
	return id;
}

size_t load_write_datagram(struct load *load, char *datagram) {
	struct buffer body = buffer_fixed(datagram + DATAGRAM_HEADER_BYTES, DATAGRAM_BODY_BYTES);
	uint16_t id = load_append_get(load, &body);
	datagram_header_write(datagram, (struct datagram_header){id, .total = 1});
	return DATAGRAM_HEADER_BYTES + body.length;
}

static void keep_first_sample(struct sample *sample, struct span text) {
	if (sample->text[0] != '\0')
		return;
	struct buffer escaped = buffer_fixed(sample->text, sizeof(sample->text));
	buffer_append_escaped(&escaped,
			      (struct span){text.data, MIN(text.length, LOAD_SAMPLE_BYTES)});
}

static enum verdict check_reply(struct load *load, struct load_request *request,
				struct span *text) {
	struct span refusal = {0};
	enum verdict verdict =
		query_check(&load->plan.dataset, &load->template, &request->query, text, &refusal);
	if (UNLIKELY(refusal.length > 0))
		keep_first_sample(&load->refusal_sample, span_take_until(&refusal, SPAN("\r\n")));
	return verdict;
}

void load_complete(struct load *load, struct load_request *request, enum verdict verdict,
		   struct span text) {
	struct load_counts *counts = &load->counts;
	if (LIKELY(verdict == VERDICT_RIGHT)) {
		counts->answered++;
		counts->keys += request->query.count;
		counts->hits += request->query.hits;
		histogram_add(&counts->latency_ns, load->now_ns - request->due_ns, 1);
		load->last_reply_ns = load->now_ns;
	} else if (verdict == VERDICT_UNFINISHED) {
		counts->lost++;
		request->id_was_lost = true;
	} else if (verdict == VERDICT_REFUSED) {
		counts->refused++;
	} else {
		counts->wrong++;
		keep_first_sample(&load->wrong_sample, text);
	}
	drop_parts(request);
	request->waiting = false;
	load->waiting--;
}

// Counts requests whose whole reply was one right hit; one that is not waiting makes a stray.
// Requests that left in one burst have the same latency, so they share an update of the histogram.
static void complete_hits(struct load *load, const uint16_t *ids, unsigned count) {
	uint64_t completed = 0, alike = 0, due_ns = 0;
	for (unsigned i = 0; i < count; i++) {
		struct load_request *request = &load->requests[ids[i]];
		if (UNLIKELY(!request->waiting))
			continue;
		if (request->due_ns != due_ns && alike > 0) {
			histogram_add(&load->counts.latency_ns, load->now_ns - due_ns, alike);
			alike = 0;
		}
		due_ns = request->due_ns;
		request->waiting = false;
		alike++;
		completed++;
	}
	load->counts.stray += count - completed;
	if (completed == 0)
		return;
	histogram_add(&load->counts.latency_ns, load->now_ns - due_ns, alike);
	load->counts.answered += completed;
	load->counts.keys += completed;
	load->counts.hits += completed;
	load->waiting -= completed;
	load->last_reply_ns = load->now_ns;
}

size_t load_take_stream(struct load *load, struct span input) {
	struct span text = input;
	while (load->stream_replies < load->counts.sent && !load->stream_is_broken) {
		struct load_request *request = &load->requests[(uint16_t)load->stream_replies];
		enum verdict verdict = check_reply(load, request, &text);
		if (verdict == VERDICT_UNFINISHED)
			break;
		load_complete(load, request, verdict, text);
		load->stream_is_broken = verdict != VERDICT_RIGHT && verdict != VERDICT_REFUSED;
		load->stream_replies++;
	}
	return input.length - text.length;
}

// A message ends after a value or after the reply's last line, so any text left over is damage.
static void take_message(struct load *load, struct load_request *request, struct span text) {
	enum verdict verdict = check_reply(load, request, &text);
	if (verdict == VERDICT_UNFINISHED && text.length == 0) {
		// One line may refuse all the commands of a datagram, so no more need come.
		if (request->query.has_refusal)
			load_complete(load, request, VERDICT_REFUSED, text);
		return;
	}
	if (verdict == VERDICT_OTHER_KEY && request->id_was_lost) {
		load->counts.stray++;
		return;
	}
	load_complete(load, request, text.length == 0 ? verdict : VERDICT_DAMAGED, text);
}

static bool keep_part(struct load_request *request, struct span body) {
	if (request->parts == NULL) {
		request->parts = malloc(sizeof(*request->parts));
		if (request->parts == NULL)
			return false;
		*request->parts = buffer_growing(MESSAGE_LIMIT_BYTES);
	}
	buffer_append(request->parts, body);
	return !request->parts->overflowed;
}

// Takes one datagram of a message that has several.
static void take_part(struct load *load, struct load_request *request,
		      struct datagram_header header, struct span body) {
	if (header.sequence != request->next_sequence++ || !keep_part(request, body)) {
		load_complete(load, request, VERDICT_UNFINISHED, body);
	} else if (request->next_sequence == header.total) {
		struct span message = buffer_span(request->parts);
		request->next_sequence = 0;
		buffer_truncate(request->parts, 0);
		take_message(load, request, message);
	}
}

static void take_datagram(struct load *load, struct span datagram) {
	if (UNLIKELY(datagram.length < DATAGRAM_HEADER_BYTES)) {
		load->counts.stray++;
		return;
	}
	struct datagram_header header = datagram_header_read(datagram.data);
	struct load_request *request = &load->requests[header.request_id];
	struct span body = span_skip(datagram, DATAGRAM_HEADER_BYTES);
	if (UNLIKELY(!request->waiting))
		load->counts.stray++;
	else if (UNLIKELY(body.length == 0))
		return; // memcached sends an empty datagram for a miss that is not the last key
	else if (LIKELY(header.total == 1 && header.sequence == 0 && request->next_sequence == 0))
		take_message(load, request, body);
	else
		take_part(load, request, header, body);
}

// Whether a datagram has the size and framing of a whole reply with one hit, and is the first for
// its request.
static inline bool may_be_hit(const struct load *load, struct span datagram) {
	if (datagram.length != DATAGRAM_HEADER_BYTES + load->template.hit_bytes + strlen(END_LINE))
		return false;
	struct datagram_header header = datagram_header_read(datagram.data);
	const struct load_request *request = &load->requests[header.request_id];
	return header.sequence == 0 && header.total == 1 && request->parts == NULL &&
	       request->query.passed == 0 && !request->query.awaits_end &&
	       !memcmp(datagram.data + datagram.length - strlen(END_LINE), END_LINE,
		       strlen(END_LINE));
}

// The fast path, for a burst in which every datagram is one right hit. It reads everything before
// it writes anything, so that no read has to wait for a write whose address is not yet known.
static bool take_if_all_hit(struct load *load, const struct span *datagrams, unsigned count) {
	const char *texts[LOAD_BURST];
	uint32_t numbers[LOAD_BURST];
	uint16_t ids[LOAD_BURST];
	if (count == 0 || load->plan.keys_per_get > 1 || load->template.hit_bytes == 0)
		return false;
	for (unsigned i = 0; i < count; i++) {
		if (!may_be_hit(load, datagrams[i]))
			return false;
		ids[i] = datagram_header_read(datagrams[i].data).request_id;
		numbers[i] = load->numbers[ids[i]];
		texts[i] = datagrams[i].data + DATAGRAM_HEADER_BYTES;
	}
	if (!template_all_hit(&load->template, texts, numbers, count))
		return false;
	complete_hits(load, ids, count);
	return true;
}

void load_take_datagrams(struct load *load, const struct span *datagrams, unsigned count) {
	if (take_if_all_hit(load, datagrams, count))
		return;
	for (unsigned i = 0; i < count; i++)
		take_datagram(load, datagrams[i]);
}

// Counts a request as lost if it was sent before `limit_ns`, or if the next burst needs its id.
static void time_out_requests(struct load *load, uint64_t limit_ns) {
	uint64_t oldest = load->oldest, sent = load->counts.sent;
	for (; oldest < sent; oldest++) {
		struct load_request *request = &load->requests[(uint16_t)oldest];
		if (!request->waiting)
			continue;
		if (request->sent_ns >= limit_ns &&
		    sent - oldest <= LOAD_REQUEST_LIMIT - LOAD_BURST)
			break;
		load_complete(load, request, VERDICT_UNFINISHED, SPAN(""));
	}
	load->oldest = oldest;
}

static bool is_sending(const struct load *load) {
	return load->now_ns - load->start_ns < load->plan.duration_ns;
}

// How many requests to send now.
static unsigned count_due(const struct load *load) {
	const struct load_plan *plan = &load->plan;
	if (!is_sending(load))
		return 0;
	uint64_t due = plan->window - MIN(plan->window, load->waiting);
	if (plan->rate > 0) {
		double elapsed_s = (double)(load->now_ns - load->start_ns) / SECOND_NS;
		due = (uint64_t)(elapsed_s * (double)plan->rate) + 1 - load->counts.sent;
	}
	return (unsigned)MIN(due, LOAD_BURST);
}

// Sleeps until a reply arrives, or until shortly before an open loop's next request is due.
static void sleep_while_idle(const struct load *load, struct transport *transport) {
	uint64_t pause_ns = SLEEP_LIMIT_NS;
	if (load->plan.rate > 0 && is_sending(load)) {
		uint64_t due_ns = due_ns_of(load, load->counts.sent);
		pause_ns = MIN(pause_ns, due_ns - MIN(due_ns, load->now_ns + SPIN_NS));
	}
	if (transport->wait != NULL && pause_ns > 0)
		transport->wait(transport, pause_ns);
}

static void show_progress(const struct load *load, struct progress *progress) {
	progress_show(progress, "%.0f s: %" PRIu64 " replies, %" PRIu64 " lost, %" PRIu64 " wrong",
		      (double)(load->now_ns - load->start_ns) / SECOND_NS, load->counts.answered,
		      load->counts.lost, load->counts.wrong);
}

// Receives, then sends, and returns how much arrived. No request times out after a full burst of
// replies, since more may be queued: a load that was itself delayed would blame the server.
static int exchange(struct load *load, struct transport *transport, struct error *error) {
	load_read_clock(load);
	uint64_t limit_ns = load->now_ns - MIN(load->now_ns, load->plan.timeout_ns);
	int received = transport->receive(transport, load, error);
	if (received < 0)
		return received;
	time_out_requests(load, received < LOAD_BURST ? limit_ns : 0);
	int status = transport->send(transport, load, count_due(load), error);
	return status < 0 ? status : received;
}

int load_run(struct load *load, struct transport *transport, struct progress *progress,
	     struct error *error) {
	if (transport->start != NULL)
		transport->start(transport, load);
	load->start_ns = load->now_ns = clock_steady_ns();
	uint64_t busy_ns = load->now_ns, shown_ns = 0;
	int received = 0;
	while ((is_sending(load) || load->waiting > 0) && !load->stream_is_broken &&
	       received >= 0) {
		received = exchange(load, transport, error);
		if (received != 0)
			busy_ns = load->now_ns;
		else if (load->now_ns - busy_ns > SPIN_NS)
			sleep_while_idle(load, transport);
		if (progress != NULL && load->now_ns - shown_ns > PROGRESS_PERIOD_NS) {
			shown_ns = load->now_ns;
			show_progress(load, progress);
		}
	}
	if (transport->stop != NULL)
		transport->stop(transport);
	struct load_counts *counts = &load->counts;
	counts->lost += load->waiting;
	ASSERT(counts->sent == counts->answered + counts->refused + counts->wrong + counts->lost);
	return MIN(received, 0);
}
