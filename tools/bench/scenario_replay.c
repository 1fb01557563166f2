// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The `replay` scenario: the miss ratio on a trace of recorded requests. The trace is read as a
// stream, in constant memory. It is either Twitter's CSV (github.com/twitter/cache-trace) or a list
// of 32-bit keys.

#include "bench/scenario.h"
#include "common/base/byte_queue.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

// A batch reorders its requests. Keeping it small beside the cache keeps the miss ratio true.
#define REPLAY_DEPTH 32
// How much of the trace is in memory at once, and so the longest line.
#define TRACE_BLOCK_BYTES (64 * KIBIBYTE)
// Fewer bytes of binary keys than this can look like text by chance.
#define TEXT_EVIDENCE_BYTES 16
#define BYTE_ORDER_MARK SPAN("\xef\xbb\xbf")
#define SHOWN_BYTES 40

struct trace {
	const char *name;
	FILE *file;
	enum trace_format format;
	const struct dataset *dataset; // gives the sizes that a format lacks
	uint64_t size_bytes; // 0 for a pipe
	uint64_t read_bytes, lines, requests;
	char line_end;
	struct byte_queue unread;
};

// The columns of Twitter's CSV.
enum column {
	TIME,
	KEY,
	KEY_SIZE,
	VALUE_SIZE,
	CLIENT,
	OPERATION,
	TTL,
	COLUMN_COUNT
};

// Every kind of write becomes a set, since only the memory that it takes affects the miss ratio.
static const struct verb {
	const char *name;
	enum action action;
} verbs[] = {
	{"get", ACTION_LOOK_ASIDE}, {"gets", ACTION_LOOK_ASIDE}, {"set", ACTION_WRITE},
	{"add", ACTION_WRITE},      {"replace", ACTION_WRITE},   {"cas", ACTION_WRITE},
	{"append", ACTION_WRITE},   {"prepend", ACTION_WRITE},   {"incr", ACTION_WRITE},
	{"decr", ACTION_WRITE},     {"delete", ACTION_DELETE},
};

static bool is_space_or_quote(char byte) {
	return isspace((unsigned char)byte) || byte == '"';
}

static struct span trim(struct span text) {
	while (text.length > 0 && is_space_or_quote(text.data[0]))
		text = span_skip(text, 1);
	while (text.length > 0 && is_space_or_quote(text.data[text.length - 1]))
		text.length--;
	return text;
}

// Removes what a spreadsheet adds: a byte order mark, and empty columns at the end.
static struct span trim_row(struct span line) {
	if (span_starts_with(line, BYTE_ORDER_MARK))
		line = span_skip(line, BYTE_ORDER_MARK.length);
	for (line = trim(line); line.length > 0 && line.data[line.length - 1] == ',';)
		line = trim((struct span){line.data, line.length - 1});
	return line;
}

// A key may hold commas without being quoted, so the columns after it are counted from the right.
static bool split_row(struct span line, struct span columns[COLUMN_COUNT]) {
	for (int column = TTL; column >= KEY; column--) {
		const char *comma = column > KEY ? memrchr(line.data, ',', line.length)
						 : memchr(line.data, ',', line.length);
		if (comma == NULL)
			return false;
		size_t before = (size_t)(comma - line.data);
		columns[column] = trim(span_skip(line, before + 1));
		line.length = before;
	}
	columns[TIME] = trim(line);
	return true;
}

static int refuse_text(const char *what, struct span text, struct error *error) {
	text.length = MIN(text.length, SHOWN_BYTES);
	return error_set(error, -EINVAL,
			 "'%.*s' is not %s; the columns, between commas, are time, key, key size, "
			 "value size, client, operation and TTL",
			 SPAN_FORMAT(text), what);
}

static const struct verb *find_verb(struct span name) {
	for (size_t i = 0; i < ARRAY_LENGTH(verbs); i++)
		if (span_equal_caseless(name, span_of(verbs[i].name)))
			return &verbs[i];
	return NULL;
}

static bool is_heading(const struct span columns[COLUMN_COUNT]) {
	struct span key = columns[KEY_SIZE], value = columns[VALUE_SIZE];
	return key.length > 3 && strncasecmp(key.data, "key", 3) == 0 && value.length > 3 &&
	       strncasecmp(value.data, "val", 3) == 0;
}

// Returns 1 for a request, and 0 for a heading or an empty row. Times and TTLs are ignored, since a
// replay runs faster than the trace was recorded.
static int parse_twitter_row(struct span line, struct span prefix, struct operation *operation,
			     struct error *error) {
	struct span columns[COLUMN_COUNT];
	line = trim_row(line);
	if (line.length == 0)
		return 0;
	if (!split_row(line, columns))
		return refuse_text("a row", line, error);
	if (is_heading(columns))
		return 0;
	if (columns[KEY].length == 0 || memchr(columns[KEY].data, '\r', columns[KEY].length))
		return refuse_text("a key", columns[KEY], error);
	uint64_t key_bytes, value_bytes;
	const struct verb *verb = find_verb(columns[OPERATION]);
	if (verb == NULL)
		return refuse_text("an operation", columns[OPERATION], error);
	if (!span_to_unsigned(columns[KEY_SIZE], &key_bytes))
		return refuse_text("a key size", columns[KEY_SIZE], error);
	if (!span_to_unsigned(columns[VALUE_SIZE], &value_bytes) || value_bytes > VALUE_LIMIT_BYTES)
		return refuse_text("a value size of up to 128 MB", columns[VALUE_SIZE], error);
	// The pipeline takes equal numbers for equal keys, so the hash covers the key's size too.
	uint64_t number = XXH3_64bits_withSeed(columns[KEY].data, columns[KEY].length, key_bytes);
	key_bytes = MIN(MAX(key_bytes, prefix.length + KEY_DIGITS + KEY_DIGITS), KEY_LIMIT_BYTES);
	*operation = (struct operation){
		verb->action, .entry = {number, (uint32_t)key_bytes, (uint32_t)value_bytes}};
	// A read with no value size missed in the recorded cache too, and has nothing to fill with.
	if (operation->action == ACTION_LOOK_ASIDE && value_bytes == 0)
		operation->action = ACTION_READ;
	return 1;
}

// Tops up the unread bytes to a block. At the end of the file it adds nothing.
static int refill(struct trace *trace, struct error *error) {
	size_t wanted = TRACE_BLOCK_BYTES - byte_queue_length(&trace->unread);
	char *space = byte_queue_reserve(&trace->unread, wanted);
	size_t length = space != NULL ? fread(space, 1, wanted, trace->file) : 0;
	trace->unread.bytes.length += length;
	trace->read_bytes += length;
	if (space == NULL || ferror(trace->file))
		return error_set(error, -errno, "cannot read %s: %s", trace->name, strerror(errno));
	return 0;
}

static bool is_text(struct span bytes) {
	for (size_t i = 0; i < bytes.length; i++)
		if (iscntrl((unsigned char)bytes.data[i]) && !isspace((unsigned char)bytes.data[i]))
			return false;
	return true;
}

// Any bytes can be read as 32-bit keys, so without this check a file of the wrong kind would give a
// meaningless figure and no error.
static int check_kind(const struct trace *trace, struct span start, struct error *error) {
	static const struct {
		const char *magic, *program;
	} compressors[] = {{"\xfd\x37\x7a\x58\x5a", "xzcat"},
			   {"\x28\xb5\x2f\xfd", "zstdcat"},
			   {"\x1f\x8b\x08", "zcat"}};
	for (size_t i = 0; i < ARRAY_LENGTH(compressors); i++)
		if (span_starts_with(start, span_of(compressors[i].magic)))
			return error_set(error, -EINVAL, "%s is compressed; pipe it in through %s",
					 trace->name, compressors[i].program);
	bool text = is_text(start);
	if (trace->format == TRACE_TWITTER && !text)
		return error_set(error, -EINVAL,
				 "%s is not UTF-8 text; for 32-bit keys give --format be32",
				 trace->name);
	if (trace->format == TRACE_BE32 && text && start.length >= TEXT_EVIDENCE_BYTES)
		return error_set(error, -EINVAL, "%s is text; for CSV give --format twitter",
				 trace->name);
	return 0;
}

// A `path` of NULL or "-" is standard input. Close the trace even if this fails.
static int trace_open(struct trace *trace, const char *path, struct error *error) {
	bool piped = path == NULL || strcmp(path, "-") == 0;
	trace->name = piped ? "standard input" : path;
	trace->file = piped ? stdin : fopen(path, "rbe");
	trace->unread = byte_queue_growing(TRACE_BLOCK_BYTES);
	if (trace->file == NULL)
		return error_set(error, -errno, "cannot open %s: %s", path, strerror(errno));
	struct stat file;
	if (fstat(fileno(trace->file), &file) == 0 && S_ISREG(file.st_mode))
		trace->size_bytes = (uint64_t)file.st_size;
	int status = refill(trace, error);
	struct span start = byte_queue_span(&trace->unread);
	trace->line_end = memchr(start.data, '\n', start.length) != NULL ? '\n' : '\r';
	return status < 0 ? status : check_kind(trace, start, error);
}

static void trace_close(struct trace *trace) {
	if (trace->file != NULL && trace->file != stdin)
		fclose(trace->file);
	byte_queue_free(&trace->unread);
}

// This and the next two functions return 1 with what they have read, or 0 at the trace's end.
static int next_key(struct trace *trace, struct operation *operation, struct error *error) {
	uint32_t number;
	int status = byte_queue_length(&trace->unread) < sizeof(number) ? refill(trace, error) : 0;
	struct span unread = byte_queue_span(&trace->unread);
	if (status < 0 || unread.length == 0)
		return status;
	if (unread.length < sizeof(number))
		return error_set(error, -EINVAL, "%s ends within a key; is it cut short?",
				 trace->name);
	memcpy(&number, unread.data, sizeof(number));
	byte_queue_consume(&trace->unread, sizeof(number));
	*operation = (struct operation){ACTION_LOOK_ASIDE,
					.entry = dataset_entry(trace->dataset, be32toh(number))};
	return 1;
}

static int next_line(struct trace *trace, struct span *line, struct error *error) {
	*line = byte_queue_span(&trace->unread);
	int status = memchr(line->data, trace->line_end, line->length) ? 0 : refill(trace, error);
	*line = byte_queue_span(&trace->unread);
	if (status < 0 || line->length == 0)
		return status;
	trace->lines++;
	const char *end = memchr(line->data, trace->line_end, line->length);
	if (end == NULL && line->length == TRACE_BLOCK_BYTES)
		return error_set(error, -EINVAL, "%s, line %" PRIu64 ": no line end in %zu bytes",
				 trace->name, trace->lines, line->length);
	if (end != NULL)
		line->length = (size_t)(end + 1 - line->data);
	byte_queue_consume(&trace->unread, line->length);
	return 1;
}

static int next_row(struct trace *trace, struct operation *operation, struct error *error) {
	struct span line;
	int status;
	while ((status = next_line(trace, &line, error)) > 0) {
		struct error cause;
		status = parse_twitter_row(line, trace->dataset->prefix, operation, &cause);
		if (status < 0)
			return error_set(error, status, "%s, line %" PRIu64 ": %s", trace->name,
					 trace->lines, cause.text);
		if (status > 0)
			break;
	}
	return status;
}

static void show_progress(struct progress *progress, const struct trace *trace,
			  const struct pipeline_counts *counts) {
	char share[32] = "";
	if (trace->size_bytes > 0)
		snprintf(share, sizeof(share), "%" PRIu64 "%%: ",
			 100 * (trace->read_bytes - byte_queue_length(&trace->unread)) /
				 trace->size_bytes);
	progress_show(progress, "%s%" PRIu64 " requests, %" PRIu64 " misses", share,
		      trace->requests, counts->reads - counts->hits);
}

static int replay(struct bench *bench, struct trace *trace, struct error *error) {
	struct pipeline *pipeline = &bench->pipeline;
	pipeline->depth = REPLAY_DEPTH;
	pipeline->progress = NULL;
	struct operation operation;
	int status;
	typeof(next_key) *next = trace->format == TRACE_BE32 ? next_key : next_row;
	while ((status = next(trace, &operation, error)) > 0) {
		status = pipeline_add(pipeline, operation.action, operation.entry, error);
		if (status < 0)
			return status;
		if (++trace->requests % REPLAY_DEPTH == 1)
			show_progress(&bench->progress, trace, &pipeline->counts);
	}
	if (status == 0 && trace->requests == 0)
		return error_set(error, -ENODATA, "%s holds no requests", trace->name);
	return status < 0 ? status : pipeline_flush(pipeline, error);
}

static void report_replay(struct bench *bench, const struct trace *trace) {
	const struct pipeline_counts *counts = &bench->pipeline.counts;
	uint64_t misses = counts->reads - counts->hits;
	report_count(bench->report, "requests", trace->requests);
	report_count(bench->report, "reads", counts->reads);
	report_count(bench->report, "misses", misses);
	report_ratio(bench->report, "miss_ratio", misses, counts->reads);
	report_count(bench->report, "writes", counts->writes);
	report_count(bench->report, "deletes", counts->deletes);
	bench_report_faults(bench);
}

static int run_replay(struct bench *bench, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	if (settings->operand == NULL && isatty(STDIN_FILENO))
		return error_set(error, -EINVAL, "name a trace, or pipe one in");
	struct trace trace = {.format = (enum trace_format)settings->format,
			      .dataset = &bench->dataset};
	int status = trace_open(&trace, settings->operand, error);
	if (status == 0)
		status = bench_connect(bench, error);
	if (status == 0)
		status = replay(bench, &trace, error);
	if (status == 0)
		report_replay(bench, &trace);
	trace_close(&trace);
	return status;
}

// clang-format off
const struct scenario scenario_replay = {
	{"memlane bench replay", "[TRACE]",
	 "Replay a file or standard input, look-aside: a read that misses stores the value. It\n"
	 "runs as fast as it can, so a trace's times and TTLs are left out.",
	 ROWS(COMMON_ROWS,
	      {"format", 'f', OPTION_CHOICE, SETTING(format), TRACE_FORMAT_CHOICES, "twitter",
	       .help = "Twitter's CSV, or big-endian 32-bit keys with the sizes that follow"},
	      SIZES_ROWS("4k", "varied"))},
	.run = run_replay,
};
// clang-format on
