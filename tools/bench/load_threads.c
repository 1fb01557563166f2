// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Starts and joins the threads of a run, adds up their counts, and decides if the server failed.

#include "bench/load_threads.h"

#include "bench/load/sockets.h"
#include "common/base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

// A load that sends less than this share of its rate has not tested that rate.
#define LEAST_SENT_SHARE 0.97

static int send_sets(struct set_thread *sets, uint64_t count, struct error *error) {
	int status = 0;
	for (uint64_t i = 0; i < count && status == 0; i++) {
		uint32_t number = popularity_draw(&sets->popularity, &sets->random);
		status = pipeline_add(&sets->pipeline, ACTION_WRITE,
				      dataset_entry(&sets->bench->dataset, number), error);
	}
	return status < 0 ? status : pipeline_flush(&sets->pipeline, error);
}

static void *run_set_thread(void *argument) {
	struct set_thread *sets = argument;
	while (sets->thread.status == 0 && !sets->stopping) {
		uint64_t due =
			sets->count_due != NULL ? sets->count_due(sets->context) : UINT64_MAX;
		due -= MIN(due, sets->pipeline.counts.writes);
		sets->thread.status =
			send_sets(sets, MIN(due, PIPELINE_DEPTH), &sets->thread.error);
		if (due < PIPELINE_DEPTH)
			bench_sleep_ms(1);
	}
	return NULL;
}

int set_thread_start(struct set_thread *sets, struct error *error) {
	int status = pipeline_open(&sets->pipeline, sets->bench->settings.server, NULL,
				   sets->bench->dataset.prefix, NULL, error);
	if (status < 0)
		return status;
	int code = pthread_create(&sets->thread.id, NULL, run_set_thread, sets);
	if (code == 0)
		return 0;
	pipeline_close(&sets->pipeline);
	return error_set(error, -code, "cannot start a writer: %s", strerror(code));
}

int set_thread_stop(struct set_thread *sets, struct error *error) {
	sets->stopping = true;
	int status = bench_join(&sets->thread, 0, error);
	pipeline_close(&sets->pipeline);
	return status;
}

static int check_settings(struct load_threads *threads, struct error *error) {
	const struct bench_settings *settings = &threads->bench->settings;
	const struct dpdk_settings *dpdk = &settings->dpdk;
	if (settings->transport == TRANSPORT_DPDK && threads->bench->dpdk_calls == NULL)
		return bench_require_dpdk(threads->bench, error);
	if (settings->transport != TRANSPORT_DPDK &&
	    (dpdk->interface || dpdk->vdev || dpdk->address || dpdk->target || dpdk->target_mac ||
	     dpdk->eal.count > 0 || settings->unchecked))
		return error_set(error, -EINVAL, "the options for DPDK need --transport dpdk");
	if (settings->transport == TRANSPORT_TCP && settings->ports > 1)
		return error_set(error, -EINVAL,
				 "--ports is for UDP; for more connections, give --cores");
	return settings->cores != NULL ? cpu_list_parse(&threads->cpus, settings->cores, error) : 0;
}

static int open_transports(struct load_threads *threads, struct error *error) {
	const struct bench_settings *settings = &threads->bench->settings;
	struct transport *transports[CPU_LIST_LIMIT] = {0};
	int status = 0;
	if (settings->transport == TRANSPORT_DPDK)
		status = threads->bench->dpdk_calls->open_transports(settings, transports,
								     threads->count, error);
	for (size_t i = 0; i < threads->count && status == 0; i++) {
		if (settings->transport == TRANSPORT_TCP)
			status = tcp_transport_open(settings->server, &transports[i], error);
		else if (settings->transport == TRANSPORT_UDP)
			status = udp_transport_open(settings->server, (unsigned)settings->ports,
						    &transports[i], error);
		threads->each[i].transport = transports[i];
	}
	return status;
}

int load_threads_open(struct load_threads *threads, struct bench *bench, struct error *error) {
	*threads = (struct load_threads){.bench = bench};
	int status = workload_resolve(bench, error);
	if (status == 0)
		status = check_settings(threads, error);
	if (status != 0)
		return status;
	threads->count = MAX(threads->cpus.count, 1);
	threads->each[0].progress = &bench->progress;
	status = open_transports(threads, error);
	for (size_t i = 0; i < threads->count && status == 0; i++)
		status = workload_create_load(bench, i, &threads->each[i].load, error);
	return status < 0 ? status : workload_preload(bench, error);
}

void load_threads_close(struct load_threads *threads) {
	for (size_t i = 0; i < threads->count; i++) {
		if (threads->each[i].transport != NULL)
			threads->each[i].transport->close(threads->each[i].transport);
		if (threads->each[i].load != NULL)
			load_destroy(threads->each[i].load);
	}
}

static void *run_load_thread(void *argument) {
	struct load_thread *self = argument;
	self->thread.status =
		load_run(self->load, self->transport, self->progress, &self->thread.error);
	return NULL;
}

static int start_load_thread(struct load_threads *threads, size_t position, struct error *error) {
	struct load_thread *self = &threads->each[position];
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	cpu_set_t cpu;
	CPU_ZERO(&cpu);
	CPU_SET(threads->cpus.cpus[position], &cpu);
	if (threads->cpus.count > 0)
		pthread_attr_setaffinity_np(&attributes, sizeof(cpu), &cpu);
	int code = pthread_create(&self->thread.id, &attributes, run_load_thread, self);
	pthread_attr_destroy(&attributes);
	if (code != 0)
		return error_set(error, -code, "cannot start a load: %s; check --cores",
				 strerror(code));
	return 0;
}

static int run_loads(struct load_threads *threads, struct error *error) {
	size_t started = 0;
	int status = 0;
	while (started < threads->count &&
	       (status = start_load_thread(threads, started, error)) == 0)
		started++;
	for (size_t i = 0; i < started; i++)
		status = bench_join(&threads->each[i].thread, status, error);
	return status;
}

// The sets that make up --write-share of all requests so far. The set thread calls this.
static uint64_t count_sets_due(const void *context) {
	const struct load_threads *threads = context;
	uint64_t gets = 0;
	for (size_t i = 0; i < threads->count; i++)
		gets += atomic_load_explicit(&threads->each[i].load->published_sent,
					     memory_order_relaxed);
	double share = threads->bench->settings.write_share;
	return (uint64_t)((double)gets * share / (1 - share));
}

static int run_loads_with_sets(struct load_threads *threads, struct error *error) {
	const struct load_plan *plan = &threads->each[0].load->plan;
	struct set_thread sets = {threads->bench, plan->popularity, .random = ~plan->seed,
				  .count_due = count_sets_due, .context = threads};
	int status = set_thread_start(&sets, error);
	if (status < 0)
		return status;
	status = run_loads(threads, error);
	int sets_status = set_thread_stop(&sets, error);
	threads->sets = sets.pipeline.counts.writes - sets.pipeline.counts.refused;
	if (sets.pipeline.counts.refused > 0)
		log_warning("%s", sets.pipeline.refusal.text);
	return sets_status < 0 ? sets_status : status;
}

static void add_to_totals(struct load_threads *threads, const struct load *load) {
	struct load_counts *sum = &threads->counts;
	const struct load_counts *part = &load->counts;
	sum->sent += part->sent;
	sum->answered += part->answered;
	sum->refused += part->refused;
	sum->wrong += part->wrong;
	sum->lost += part->lost;
	sum->keys += part->keys;
	sum->hits += part->hits;
	sum->stray += part->stray;
	histogram_merge(&sum->latency_ns, &part->latency_ns);
	uint64_t end_ns = MAX(load->last_reply_ns, load->start_ns + load->plan.duration_ns);
	threads->seconds = MAX(threads->seconds, (double)(end_ns - load->start_ns) / 1e9);
}

static void find_server_fault(struct load_threads *threads) {
	const char *wrong = "", *refusal = "";
	for (size_t i = 0; i < threads->count; i++) {
		const struct load *load = threads->each[i].load;
		wrong = load->counts.wrong > 0 ? load->wrong_sample.text : wrong;
		refusal = load->counts.refused > 0 ? load->refusal_sample.text : refusal;
	}
	const struct bench_settings *settings = &threads->bench->settings;
	const struct load_counts *counts = &threads->counts;
	struct error *server_fault = &threads->bench->server_fault;
	progress_clear(&threads->bench->progress);
	if (counts->refused > 0)
		log_warning("the server answered '%s'", refusal);
	if (counts->wrong > 0)
		error_describe(server_fault, "%" PRIu64 " wrong replies; the first, from '%s'",
			       counts->wrong, wrong);
	else if (counts->answered == 0 && counts->refused > 0)
		error_describe(server_fault, "the server refused every get");
	else if (counts->answered == 0)
		error_describe(
			server_fault,
			"no get was answered; check that the server has UDP on (-U) and "
			"allows this host, %s",
			settings->transport == TRANSPORT_DPDK
				? "that --target-mac is its own, and that it can reach the load"
				: "or use --transport tcp");
	if (counts->wrong > 0 && settings->no_preload)
		log_warning("--no-preload needs the sizes that the keys were stored with");
}

// Only the first load shows its counts, and with several loads the heading says so.
static void set_progress_heading(const struct load_threads *threads, uint64_t rate) {
	struct progress *progress = &threads->bench->progress;
	char pace[PROGRESS_HEADING_BYTES / 2] = "closed loop";
	if (rate > 0)
		snprintf(pace, sizeof(pace), "%" PRIu64 " a second", rate);
	snprintf(progress->heading, sizeof(progress->heading), "%s%s, ", pace,
		 threads->count > 1 ? ", first load" : "");
}

int load_threads_run(struct load_threads *threads, uint64_t rate, struct error *error) {
	for (size_t i = 0; i < threads->count; i++)
		load_reset(threads->each[i].load,
			   rate > 0 ? MAX((rate + i) / threads->count, 1) : 0);
	set_progress_heading(threads, rate);
	int status = threads->bench->settings.write_share > 0 ? run_loads_with_sets(threads, error)
							      : run_loads(threads, error);
	if (status < 0)
		return status;
	memset(&threads->counts, 0, sizeof(threads->counts));
	threads->seconds = 0;
	for (size_t i = 0; i < threads->count; i++)
		add_to_totals(threads, threads->each[i].load);
	double sent = (double)threads->counts.sent, seconds = threads->bench->settings.seconds;
	threads->offered_rate = (uint64_t)(sent / seconds);
	threads->kept_rate = sent >= floor(LEAST_SENT_SHARE * (double)rate * seconds);
	find_server_fault(threads);
	return 0;
}

void load_threads_warn_of_misses(const struct load_threads *threads) {
	const struct load_counts *counts = &threads->counts;
	if (counts->hits < counts->keys && !threads->bench->settings.no_preload)
		log_warning("%" PRIu64 " of %" PRIu64
			    " keys missed, and a miss is cheaper than a hit; "
			    "lower --keys or raise the server's -m",
			    counts->keys - counts->hits, counts->keys);
}
