// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/unused_options.h"

#include "bench/trace.h"
#include "common/base/option_changes.h"

#include <errno.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

int unused_options_refuse(const struct bench *bench, const struct command_line *line,
			  struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	bool is_etc = settings->workload == WORKLOAD_ETC;
	bool is_replay = line->count > 0 && option_find(line->given[0].table, "format") != NULL;
	const struct {
		bool holds;
		const char *const *names;
		const char *reason;
	} cases[] = {
		{settings->unchecked,
		 NAMES("rate", "workload", "skew", "write-share", "timeout-ms"),
		 "with --unchecked, which repeats one get as fast as it is answered"},
		{settings->workload == WORKLOAD_UNIFORM, NAMES("skew"),
		 "without --workload zipf or etc"},
		{settings->rate > 0, NAMES("window"),
		 "with --rate, which sends whatever is unanswered"},
		{settings->transport == TRANSPORT_TCP, NAMES("timeout-ms"),
		 "over TCP, which loses no get"},
		{is_replay && settings->format == TRACE_TWITTER,
		 NAMES("sizes", "key-bytes", "value-bytes"),
		 "on Twitter's traces, which give their own sizes"},
		{is_etc && settings->sizes != SIZES_ETC, NAMES("sizes"),
		 "with --workload etc, which has its own sizes"},
		{is_etc || settings->sizes == SIZES_ETC, NAMES("key-bytes", "value-bytes"),
		 "with etc, which has its own sizes"},
		{settings->key_bytes < bench->dataset.key_bytes, NAMES("key-bytes"),
		 "below the length of --prefix and eight digits"},
	};
	for (const struct given_option *given = line->given; given < line->given + line->count;
	     given++)
		for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
			if (cases[i].holds && option_is_among(given->row, cases[i].names))
				return error_set(error, -EINVAL,
						 "--%s has no effect %s; leave it out",
						 given->row->name, cases[i].reason);
	return 0;
}
