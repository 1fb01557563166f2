// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/fleet.h"

#include "bench/sockets.h"
#include "bench/writer.h"
#include "common/base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

// A load that sends less than this share of its rate has not tested that rate.
#define LEAST_SENT_SHARE 0.97

static int check_settings(struct fleet *fleet, struct error *error) {
	const struct bench_settings *settings = &fleet->bench->settings;
	const struct link_settings *link = &settings->link;
	if (settings->transport == TRANSPORT_DPDK && fleet->bench->dpdk == NULL)
		return bench_require_dpdk(fleet->bench, error);
	if (settings->transport != TRANSPORT_DPDK &&
	    (link->interface || link->vdev || link->address || link->target || link->target_mac ||
	     link->eal.count > 0 || settings->unchecked))
		return error_set(error, -EINVAL, "the options for DPDK need --transport dpdk");
	if (settings->transport == TRANSPORT_TCP && settings->ports > 1)
		return error_set(error, -EINVAL,
				 "--ports is for UDP; for more connections, give --cores");
	return settings->cores != NULL ? cpu_list_parse(&fleet->cpus, settings->cores, error) : 0;
}

static int open_transports(struct fleet *fleet, struct error *error) {
	const struct bench_settings *settings = &fleet->bench->settings;
	struct transport *transports[CPU_LIST_LIMIT] = {0};
	int status = 0;
	if (settings->transport == TRANSPORT_DPDK)
		status = fleet->bench->dpdk->open_transports(settings, transports, fleet->count,
							     error);
	for (size_t i = 0; i < fleet->count && status == 0; i++) {
		if (settings->transport == TRANSPORT_TCP)
			status = tcp_transport_open(settings->server, &transports[i], error);
		else if (settings->transport == TRANSPORT_UDP)
			status = udp_transport_open(settings->server, (unsigned)settings->ports,
						    &transports[i], error);
		fleet->members[i].transport = transports[i];
	}
	return status;
}

static int create_loads(struct fleet *fleet, struct error *error) {
	struct load_plan plan = workload_plan(fleet->bench);
	for (size_t i = 0; i < fleet->count; i++, plan.seed++) {
		fleet->members[i].load = load_create(&plan);
		if (fleet->members[i].load == NULL)
			return error_set(error, -ENOMEM,
					 "no memory for the load; lower --multiget");
	}
	fleet->members[0].progress = &fleet->bench->progress;
	return 0;
}

int fleet_open(struct fleet *fleet, struct bench *bench, struct error *error) {
	*fleet = (struct fleet){.bench = bench};
	int status = workload_resolve(bench, error);
	if (status == 0)
		status = check_settings(fleet, error);
	if (status != 0)
		return status;
	fleet->count = MAX(fleet->cpus.count, 1);
	status = open_transports(fleet, error);
	if (status == 0)
		status = create_loads(fleet, error);
	return status < 0 ? status : workload_preload(bench, error);
}

void fleet_close(struct fleet *fleet) {
	for (struct member *member = fleet->members; member < fleet->members + fleet->count;
	     member++) {
		if (member->transport != NULL)
			member->transport->close(member->transport);
		if (member->load != NULL)
			load_destroy(member->load);
	}
}

static void *run_member(void *argument) {
	struct member *member = argument;
	member->status =
		load_run(member->load, member->transport, member->progress, &member->error);
	return NULL;
}

static int start_member(struct fleet *fleet, size_t position, struct error *error) {
	struct member *member = &fleet->members[position];
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	cpu_set_t cpu;
	CPU_ZERO(&cpu);
	CPU_SET(fleet->cpus.cpus[position], &cpu);
	if (fleet->cpus.count > 0)
		pthread_attr_setaffinity_np(&attributes, sizeof(cpu), &cpu);
	int code = pthread_create(&member->thread, &attributes, run_member, member);
	pthread_attr_destroy(&attributes);
	if (code != 0)
		return error_set(error, -code, "cannot start a load: %s; check --cores",
				 strerror(code));
	return 0;
}

static int run_members(struct fleet *fleet, struct error *error) {
	size_t started = 0;
	int status = 0;
	while (started < fleet->count && (status = start_member(fleet, started, error)) == 0)
		started++;
	for (struct member *member = fleet->members; member < fleet->members + started; member++) {
		pthread_join(member->thread, NULL);
		if (status == 0 && member->status < 0) {
			status = member->status;
			*error = member->error;
		}
	}
	return status;
}

static uint64_t count_sets_due(const void *context) {
	const struct fleet *fleet = context;
	uint64_t gets = 0;
	for (size_t i = 0; i < fleet->count; i++)
		gets += atomic_load_explicit(&fleet->members[i].load->published_sent,
					     memory_order_relaxed);
	double share = fleet->bench->settings.write_share;
	return (uint64_t)((double)gets * share / (1 - share));
}

static int run_beside_writer(struct fleet *fleet, struct error *error) {
	const struct load_plan *plan = &fleet->members[0].load->plan;
	struct writer writer = {
		.server = fleet->bench->settings.server,
		.dataset = &plan->dataset,
		.popularity = plan->popularity,
		.random = ~plan->seed,
		.quota = count_sets_due,
		.context = fleet,
	};
	int status = writer_start(&writer, error);
	if (status < 0)
		return status;
	status = run_members(fleet, error);
	int writer_status = writer_stop(&writer, error);
	const struct pipeline_tally *tally = &writer.pipeline.tally;
	fleet->sets = tally->writes - tally->refused;
	if (tally->refused > 0)
		log_warning("%s", writer.pipeline.refusal.text);
	return writer_status < 0 ? writer_status : status;
}

static void add_load(struct fleet *fleet, const struct load *load) {
	struct load_tally *sum = &fleet->tally;
	const struct load_tally *part = &load->tally;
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
	fleet->seconds = MAX(fleet->seconds, (double)(end_ns - load->start_ns) / 1e9);
}

static void judge(struct fleet *fleet) {
	const char *wrong = "", *refusal = "";
	for (size_t i = 0; i < fleet->count; i++) {
		const struct load *load = fleet->members[i].load;
		wrong = load->tally.wrong > 0 ? load->wrong_sample.text : wrong;
		refusal = load->tally.refused > 0 ? load->refusal_sample.text : refusal;
	}
	const struct bench_settings *settings = &fleet->bench->settings;
	const struct load_tally *tally = &fleet->tally;
	struct error *fault = &fleet->bench->fault;
	progress_clear(&fleet->bench->progress);
	if (tally->refused > 0)
		log_warning("the server answered '%s'", refusal);
	if (tally->wrong > 0)
		error_describe(fault, "%" PRIu64 " wrong replies; the first, from '%s'",
			       tally->wrong, wrong);
	else if (tally->answered == 0 && tally->refused > 0)
		error_describe(fault, "the server refused every get");
	else if (tally->answered == 0)
		error_describe(
			fault,
			"no get was answered; check that the server has UDP on (-U) and "
			"allows this host, %s",
			settings->transport == TRANSPORT_DPDK
				? "that --target-mac is its own, and that it can reach the load"
				: "or use --transport tcp");
	if (tally->wrong > 0 && settings->no_preload)
		log_warning("--no-preload needs the sizes that the keys were stored with");
}

// Only the first load shows its counts.
static void name_run(const struct fleet *fleet, uint64_t rate) {
	struct progress *progress = &fleet->bench->progress;
	char pace[PROGRESS_HEADING_BYTES / 2] = "closed loop";
	if (rate > 0)
		snprintf(pace, sizeof(pace), "%" PRIu64 " a second", rate);
	snprintf(progress->heading, sizeof(progress->heading), "%s%s, ", pace,
		 fleet->count > 1 ? ", first load" : "");
}

int fleet_run(struct fleet *fleet, uint64_t rate, struct error *error) {
	for (size_t i = 0; i < fleet->count; i++)
		load_reset(fleet->members[i].load,
			   rate > 0 ? MAX((rate + i) / fleet->count, 1) : 0);
	name_run(fleet, rate);
	int status = fleet->bench->settings.write_share > 0 ? run_beside_writer(fleet, error)
							    : run_members(fleet, error);
	if (status < 0)
		return status;
	memset(&fleet->tally, 0, sizeof(fleet->tally));
	fleet->seconds = 0;
	for (size_t i = 0; i < fleet->count; i++)
		add_load(fleet, fleet->members[i].load);
	judge(fleet);
	return 0;
}

uint64_t fleet_offered_rate(const struct fleet *fleet) {
	return (uint64_t)((double)fleet->tally.sent / fleet->bench->settings.seconds);
}

bool fleet_kept_pace(const struct fleet *fleet, uint64_t rate) {
	return (double)fleet->tally.sent >=
	       floor(LEAST_SENT_SHARE * (double)rate * fleet->bench->settings.seconds);
}

void fleet_warn_of_misses(const struct fleet *fleet) {
	const struct load_tally *tally = &fleet->tally;
	if (tally->hits < tally->keys && !fleet->bench->settings.no_preload)
		log_warning("%" PRIu64 " of %" PRIu64
			    " keys missed, and a miss is cheaper than a hit; "
			    "lower --keys or raise the server's -m",
			    tally->keys - tally->hits, tally->keys);
}
