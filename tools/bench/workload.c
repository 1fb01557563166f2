// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/workload.h"

#include "common/net/datagram.h"

#include <errno.h>
#include <inttypes.h>

#define ETC_GETS_PER_SET 30

// Where key lengths vary, each get ends when its datagram is full.
static int check_request_size(const struct bench *bench, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	if (settings->transport == TRANSPORT_TCP || bench->dataset.sizes == SIZES_ETC)
		return 0;
	uint32_t key_bytes = bench->dataset.key_bytes;
	size_t most = (DATAGRAM_BODY_BYTES - strlen("get\r\n")) / (key_bytes + 1);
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

struct load_plan workload_plan(const struct bench *bench) {
	const struct bench_settings *settings = &bench->settings;
	bool stream = settings->transport == TRANSPORT_TCP;
	return (struct load_plan){
		.dataset = bench->dataset,
		.popularity = popularity_of(settings->keys, settings->skew),
		.keys_per_get = (uint16_t)settings->multiget,
		.window = settings->window,
		.duration_ns = (uint64_t)(settings->seconds * 1e9),
		.timeout_ns = (stream ? REMOTE_TIMEOUT_S * 1000UL : settings->timeout_ms) * 1000000,
		.seed = settings->seed,
	};
}

int workload_preload(struct bench *bench, struct error *error) {
	if (bench->settings.no_preload)
		return 0;
	struct pipeline *pipeline = &bench->pipeline;
	int status = bench_connect(bench, error);
	if (status == 0)
		status = pipeline_sweep(pipeline, ACTION_WRITE, &bench->dataset, 0,
					bench->settings.keys, error);
	if (status == 0 && pipeline->tally.refused > 0)
		return error_set(error, -EREMOTEIO,
				 "%" PRIu64
				 " keys were not stored; use fewer or smaller values (%s)",
				 pipeline->tally.refused, pipeline->refusal.text);
	return status;
}
