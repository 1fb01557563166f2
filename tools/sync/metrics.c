// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/metrics.h"

#include "base/clock.h"
#include "server/scrapers.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/listener.h>
#include <inttypes.h>
#include <stdio.h>

#define PREFIX "memlane_sync_"
#define REQUEST_LIMIT_BYTES 8192
#define REQUEST_TIMEOUT_S 10

static double oldest_age_s(const struct destination *destination) {
	struct span backlog = destination_backlog(destination);
	struct change first;
	return change_unpack(&backlog, &first) ? (double)(clock_steady_ms() - first.read_ms) / 1000
					       : 0;
}

// name, type, help, value for `it`
#define SERVER_METRICS(ROW)                                                                        \
	ROW(server_up, "gauge", "Whether the last delivery worked", !it->is_down)                  \
	ROW(backlog_changes, "gauge", "Changes that wait", it->queued - it->settled)               \
	ROW(backlog_bytes, "gauge", "Their size", destination_backlog(it).length)                  \
	ROW(backlog_age_seconds, "gauge", "How long the first has waited", oldest_age_s(it))       \
	ROW(delivered_total, "counter", "Changes delivered, or superseded by a flush",             \
	    it->settled)                                                                           \
	ROW(unstored_total, "counter", "Updates that became deletes at this server", it->refusals) \
	ROW(flushes_total, "counter", "Flushes delivered", it->flushes)

static void add_heading(struct evbuffer *page, const char *name, const char *type,
			const char *help) {
	evbuffer_add_printf(page, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help,
			    name, type);
}

static void add_counters(struct evbuffer *page, const struct sync_counters *counters) {
#define ROW(name, type, help)                 \
	add_heading(page, #name, type, help); \
	evbuffer_add_printf(page, PREFIX #name " %" PRIu64 "\n", atomic_load(&counters->name));
	SYNC_COUNTERS(ROW)
#undef ROW
}

static void add_servers(struct evbuffer *page, const struct dispatcher *dispatcher) {
	const struct destination *end = dispatcher->destinations + dispatcher->count;
#define ROW(metric, type, help, value)                                                \
	add_heading(page, #metric, type, help);                                       \
	for (const struct destination *it = dispatcher->destinations; it < end; it++) \
		evbuffer_add_printf(page, PREFIX #metric "{server=\"%s\"} %.15g\n",   \
				    it->server->name, (double)(value));
	SERVER_METRICS(ROW)
#undef ROW
}

static void add_verdicts(struct evbuffer *page, const struct verify_stage *stages) {
	static const char *const names[VERDICTS] = {"fresh", "stale", "unreachable"};
	add_heading(page, "checks_total", "counter", "Sampled changes looked for in a cache");
	for (size_t i = 0; i < VERIFY_STAGES; i++)
		for (size_t verdict = 0; verdict < VERDICTS; verdict++)
			evbuffer_add_printf(page,
					    PREFIX "checks_total{after=\"%" PRIu64
						   "s\",verdict=\"%s\"} %" PRIu64 "\n",
					    stages[i].delay_s, names[verdict],
					    stages[i].verdicts[verdict]);
	add_heading(page, "stale_ratio", "gauge",
		    "Share stale among the last 1000 answered checks");
	for (size_t i = 0; i < VERIFY_STAGES; i++)
		evbuffer_add_printf(page, PREFIX "stale_ratio{after=\"%" PRIu64 "s\"} %g\n",
				    stages[i].delay_s, verify_stale_share(&stages[i]));
}

static void answer(struct evhttp_request *request, void *context) {
	struct verifier *verifier = context;
	struct dispatcher *dispatcher = verifier->dispatcher;
	struct evbuffer *page = evhttp_request_get_output_buffer(request);
	add_counters(page, &dispatcher->counters);
	pthread_mutex_lock(&dispatcher->lock);
	add_servers(page, dispatcher);
	pthread_mutex_unlock(&dispatcher->lock);
	add_verdicts(page, verifier->stages);
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4");
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

int metrics_serve(struct metrics_server *server, struct event_base *base, struct verifier *verifier,
		  struct error *error) {
	const char *given = verifier->dispatcher->settings->metrics_address;
	char text[128];
	snprintf(text, sizeof(text), "%s%s", strchr(given, ':') ? "" : "127.0.0.1:", given);
	struct sockaddr_storage address;
	int length = sizeof(address);
	if (evutil_parse_sockaddr_port(text, (struct sockaddr *)&address, &length) < 0)
		return error_set(error, -EINVAL,
				 "metrics takes PORT, ADDRESS:PORT or [ADDRESS]:PORT, not '%s'",
				 given);
	struct evhttp *http = evhttp_new(base);
	server->http = http;
	struct evconnlistener *listener = evconnlistener_new_bind(
		base, NULL, NULL, LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_CLOSE_ON_FREE,
		-1, (struct sockaddr *)&address, length);
	if (http == NULL || listener == NULL || evhttp_bind_listener(http, listener) == NULL)
		return error_set(error, -EADDRINUSE,
				 "cannot serve metrics at %s: %s; change metrics", text,
				 strerror(errno));
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(http, REQUEST_LIMIT_BYTES);
	evhttp_set_max_body_size(http, 0);
	evhttp_set_timeout(http, REQUEST_TIMEOUT_S);
	evhttp_set_cb(http, "/metrics", answer, verifier);
	server->scraper_count = scrapers_limit(http, listener);
	return server->scraper_count != NULL ? 0 : error_set(error, -ENOMEM, "out of memory");
}

void metrics_close(struct metrics_server *server) {
	if (server->scraper_count != NULL)
		event_free(server->scraper_count);
	if (server->http != NULL)
		evhttp_free(server->http);
}
