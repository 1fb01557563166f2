// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/writer.h"

#include "bench/scenario.h"

static int write_batch(struct writer *writer, uint64_t count) {
	int status = 0;
	for (uint64_t i = 0; i < count && status == 0; i++) {
		uint32_t number = popularity_draw(&writer->popularity, &writer->random);
		status = pipeline_add(&writer->pipeline, ACTION_WRITE,
				      dataset_entry(writer->dataset, number), &writer->error);
	}
	return status < 0 ? status : pipeline_flush(&writer->pipeline, &writer->error);
}

static void *write_until_stopped(void *argument) {
	struct writer *writer = argument;
	while (writer->status == 0 && !writer->stopping) {
		uint64_t quota =
			writer->quota != NULL ? writer->quota(writer->context) : UINT64_MAX;
		uint64_t due = quota - MIN(quota, writer->pipeline.tally.writes);
		writer->status = write_batch(writer, MIN(due, PIPELINE_DEPTH));
		if (due < PIPELINE_DEPTH)
			bench_sleep_ms(1);
	}
	return NULL;
}

int writer_start(struct writer *writer, struct error *error) {
	writer->stopping = false;
	int status = pipeline_open(&writer->pipeline, writer->server, writer->dataset->prefix, NULL,
				   error);
	if (status == 0) {
		status = -pthread_create(&writer->thread, NULL, write_until_stopped, writer);
		if (status < 0)
			error_describe(error, "cannot start a writer: %s", strerror(-status));
	}
	if (status < 0)
		pipeline_close(&writer->pipeline);
	return status;
}

int writer_stop(struct writer *writer, struct error *error) {
	writer->stopping = true;
	pthread_join(writer->thread, NULL);
	pipeline_close(&writer->pipeline);
	if (writer->status < 0)
		*error = writer->error;
	return writer->status;
}
