// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Turns the settings into what scenarios work with: a connection, addresses and a workload.

#include "bench/scenario.h"

#include "common/base/log.h"
#include "common/net/remote.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <netinet/ether.h>
#include <unistd.h>

#define LOAD_PROGRAM "memlane-load"
#define ETC_GETS_PER_SET 30

int bench_join(const struct bench_thread *thread, int status, struct error *error) {
	pthread_join(thread->id, NULL);
	if (status < 0 || thread->status == 0)
		return status;
	*error = thread->error;
	return thread->status;
}

void bench_sleep_ms(uint64_t duration_ms) {
	struct timespec pause = {(time_t)(duration_ms / 1000),
				 (long)(duration_ms % 1000 * 1000000)};
	nanosleep(&pause, NULL);
}

// memlane-load is installed in the same directory as memlane.
int bench_require_dpdk(const struct bench *bench, struct error *error) {
	if (bench->dpdk_calls != NULL)
		return 0;
	char path[PATH_MAX + sizeof(LOAD_PROGRAM)] = "";
	char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
	memcpy(slash != NULL ? slash + 1 : path, LOAD_PROGRAM, sizeof(LOAD_PROGRAM));
	bench->arguments[0] = path;
	execv(path, bench->arguments);
	return error_set(error, -errno, "cannot run %s: %s; build memlane with -Ddpdk=enabled",
			 path, strerror(errno));
}

int bench_connect(struct bench *bench, struct error *error) {
	return pipeline_open(&bench->pipeline, bench->settings.server, NULL, bench->dataset.prefix,
			     &bench->progress, error);
}

int bench_apply(struct bench *bench, enum action action, uint64_t count, struct error *error) {
	return pipeline_run_range(&bench->pipeline, action, &bench->dataset, 0, count, error);
}

void bench_report_faults(struct bench *bench) {
	const struct pipeline_counts *counts = &bench->pipeline.counts;
	report_count(bench->report, "refused_writes", counts->refused);
	report_count(bench->report, "wrong", counts->wrong);
	progress_clear(&bench->progress);
	if (counts->refused > 0)
		log_warning("%s", bench->pipeline.refusal.text);
	if (counts->wrong > 0)
		error_describe(&bench->server_fault, "%s returned %" PRIu64 " wrong values",
			       bench->settings.server, counts->wrong);
}

int bench_resolve(const char *server, union socket_address *address, struct error *error) {
	struct host_port name;
	int status = remote_parse_server(server, &name, error);
	return status < 0 ? status : host_port_resolve(&name, address, error);
}

int endpoint_parse_mac(struct endpoint *endpoint, const char *option, const char *text,
		       struct error *error) {
	if (text == NULL || ether_aton_r(text, &endpoint->mac) == NULL)
		return error_set(
			error, -EINVAL,
			"give %s an Ethernet address, as in 02:00:00:00:00:01; see `ip neigh`",
			option);
	return 0;
}

// Connecting a UDP socket sends nothing, but makes the kernel choose a source address.
static int find_kernel_source(struct flow *flow, const char *name, union socket_address address,
			      struct error *error) {
	int probe = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (probe < 0)
		return remote_failed(name, SOCK_DGRAM, errno, error);
	int status = 0;
	if (connect(probe, &address.any, socket_address_bytes(&address)) < 0 ||
	    getsockname(probe, &address.any, &(socklen_t){sizeof(address)}) < 0)
		status = remote_failed(name, SOCK_DGRAM, errno, error);
	close(probe);
	flow->source.address = address_from_socket(&address.any);
	return status;
}

// `text` is the value of --address.
static int parse_source(struct flow *flow, const char *text, struct error *error) {
	if (text == NULL)
		return error_set(error, -EINVAL,
				 "give --address, the one that gets are to come from");
	struct network_list list = {0};
	int status = network_list_parse(&list, text, error);
	flow->source.address = list.networks[0].address;
	if (status == 0 &&
	    address_is_ipv4(&flow->source.address) != address_is_ipv4(&flow->target.address))
		return error_set(error, -EINVAL,
				 "--address and the target must both be IPv4 or IPv6");
	return status;
}

int bench_resolve_flow(struct flow *flow, const struct bench_settings *settings,
		       struct error *error) {
	const struct dpdk_settings *dpdk = &settings->dpdk;
	const char *target = dpdk->target != NULL ? dpdk->target : settings->server;
	union socket_address address;
	int status = bench_resolve(target, &address, error);
	if (status < 0)
		return status;
	// The port is in the same place in both families.
	flow->target =
		(struct endpoint){address_from_socket(&address.any), .port = address.ipv4.sin_port};
	status = endpoint_parse_mac(&flow->target, "--target-mac", dpdk->target_mac, error);
	if (status < 0)
		return status;
	flow->source.port = htons(FLOW_FIRST_PORT);
	if (dpdk->address == NULL && dpdk->interface != NULL)
		return find_kernel_source(flow, target, address, error);
	return parse_source(flow, dpdk->address, error);
}

static struct query_form form_of(const struct bench_settings *settings) {
	return query_form_of((enum read_command)settings->request, settings->split);
}

// ETC's keys vary in length, so there a get simply ends when its datagram is full.
static int check_request_size(const struct bench *bench, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	if (settings->transport == TRANSPORT_TCP || bench->dataset.sizes == SIZES_ETC)
		return 0;
	uint32_t key_bytes = bench->dataset.key_bytes;
	size_t most = query_key_capacity(form_of(settings), key_bytes, DATAGRAM_BODY_BYTES);
	if (settings->multiget > most)
		return error_set(
			error, -EMSGSIZE,
			"a datagram holds %zu keys of %u bytes; lower --multiget or use TCP", most,
			key_bytes);
	return 0;
}

int workload_resolve(struct bench *bench, struct error *error) {
	struct bench_settings *settings = &bench->settings;
	if (settings->seconds < 0.001)
		return error_set(error, -EINVAL, "--seconds takes 0.001 or more");
	if (settings->write_share >= 1)
		return error_set(error, -EINVAL,
				 "--write-share takes less than 1; for sets alone, use bench set");
	if (settings->workload == WORKLOAD_UNIFORM)
		settings->skew = 0;
	bool is_etc = settings->workload == WORKLOAD_ETC;
	if (is_etc)
		bench->dataset.sizes = SIZES_ETC;
	if (settings->write_share == WRITE_SHARE_NOT_GIVEN)
		settings->write_share = is_etc ? 1.0 / (ETC_GETS_PER_SET + 1) : 0;
	return check_request_size(bench, error);
}

int workload_create_load(const struct bench *bench, size_t position, struct load **load,
			 struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	bool stream = settings->transport == TRANSPORT_TCP;
	*load = load_create(&(struct load_plan){
		.dataset = bench->dataset,
		.popularity = popularity_of(settings->keys, settings->skew),
		.keys_per_get = (uint16_t)settings->multiget,
		.form = form_of(settings),
		.window = settings->window,
		.duration_ns = (uint64_t)(settings->seconds * 1e9),
		.timeout_ns = (stream ? REMOTE_TIMEOUT_S * 1000UL : settings->timeout_ms) * 1000000,
		.seed = settings->seed + position,
	});
	if (*load == NULL)
		return error_set(error, -ENOMEM, "no memory for the load; lower --multiget");
	return 0;
}

int workload_preload(struct bench *bench, struct error *error) {
	if (bench->settings.no_preload)
		return 0;
	struct pipeline *pipeline = &bench->pipeline;
	int status = bench_connect(bench, error);
	if (status == 0)
		status = bench_apply(bench, ACTION_WRITE, bench->settings.keys, error);
	if (status == 0 && pipeline->counts.refused > 0)
		return error_set(error, -EREMOTEIO,
				 "%" PRIu64
				 " keys were not stored; use fewer or smaller values (%s)",
				 pipeline->counts.refused, pipeline->refusal.text);
	return status;
}
