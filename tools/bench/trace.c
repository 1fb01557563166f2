// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/trace.h"

#include "bench/twitter.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

// Fewer binary keys than this can look like text by chance.
#define TEXT_EVIDENCE_BYTES 16

// Reads on, keeping what is unread. At the end of the file it adds nothing.
static int refill(struct trace *trace, struct error *error) {
	size_t kept = trace->unread.length;
	memmove(trace->block, trace->unread.data, kept);
	size_t length = fread(trace->block + kept, 1, sizeof(trace->block) - kept, trace->file);
	trace->unread = (struct span){trace->block, kept + length};
	trace->read_bytes += length;
	if (ferror(trace->file))
		return error_set(error, -errno, "cannot read %s: %s", trace->name, strerror(errno));
	return 0;
}

static bool is_text(struct span bytes) {
	for (size_t i = 0; i < bytes.length; i++)
		if (iscntrl((unsigned char)bytes.data[i]) && !isspace((unsigned char)bytes.data[i]))
			return false;
	return true;
}

// Any bytes make 32-bit keys, so a file of the wrong kind would give a figure and no error.
static int check_kind(const struct trace *trace, struct error *error) {
	static const struct {
		const char *magic, *program;
	} wrappers[] = {{"\xfd\x37\x7a\x58\x5a", "xzcat"},
			{"\x28\xb5\x2f\xfd", "zstdcat"},
			{"\x1f\x8b\x08", "zcat"}};
	for (size_t i = 0; i < ARRAY_LENGTH(wrappers); i++)
		if (span_starts_with(trace->unread, span_of(wrappers[i].magic)))
			return error_set(error, -EINVAL, "%s is compressed; pipe it in through %s",
					 trace->name, wrappers[i].program);
	bool text = is_text(trace->unread);
	if (trace->format == TRACE_TWITTER && !text)
		return error_set(error, -EINVAL,
				 "%s is not UTF-8 text; for 32-bit keys give --format be32",
				 trace->name);
	if (trace->format == TRACE_BE32 && text && trace->unread.length >= TEXT_EVIDENCE_BYTES)
		return error_set(error, -EINVAL, "%s is text; for CSV give --format twitter",
				 trace->name);
	return 0;
}

int trace_open(struct trace *trace, const char *path, enum trace_format format,
	       const struct dataset *dataset, struct error *error) {
	bool piped = path == NULL || strcmp(path, "-") == 0;
	*trace = (struct trace){
		.name = piped ? "standard input" : path,
		.file = piped ? stdin : fopen(path, "rbe"),
		.format = format,
		.dataset = dataset,
		.unread = SPAN(""),
	};
	if (trace->file == NULL)
		return error_set(error, -errno, "cannot open %s: %s", path, strerror(errno));
	struct stat file;
	if (fstat(fileno(trace->file), &file) == 0 && S_ISREG(file.st_mode))
		trace->size_bytes = (uint64_t)file.st_size;
	int status = refill(trace, error);
	trace->line_end = memchr(trace->block, '\n', trace->unread.length) != NULL ? '\n' : '\r';
	if (status == 0)
		status = check_kind(trace, error);
	if (status < 0)
		trace_close(trace);
	return status;
}

void trace_close(struct trace *trace) {
	if (trace->file != stdin)
		fclose(trace->file);
}

static int next_key(struct trace *trace, struct step *step, struct error *error) {
	uint32_t number;
	int status = trace->unread.length < sizeof(number) ? refill(trace, error) : 0;
	if (status < 0 || trace->unread.length == 0)
		return status;
	if (trace->unread.length < sizeof(number))
		return error_set(error, -EINVAL, "%s ends within a key; is it cut short?",
				 trace->name);
	memcpy(&number, trace->unread.data, sizeof(number));
	trace->unread = span_skip(trace->unread, sizeof(number));
	*step = (struct step){ACTION_LOOK_ASIDE,
			      .entry = dataset_entry(trace->dataset, be32toh(number))};
	return 1;
}

static int next_line(struct trace *trace, struct span *line, struct error *error) {
	bool whole = memchr(trace->unread.data, trace->line_end, trace->unread.length) != NULL;
	int status = whole ? 0 : refill(trace, error);
	if (status < 0 || trace->unread.length == 0)
		return status;
	trace->lines++;
	*line = trace->unread;
	const char *end = memchr(line->data, trace->line_end, line->length);
	if (end == NULL && line->length == sizeof(trace->block))
		return error_set(error, -EINVAL, "%s, line %" PRIu64 ": no line end in %zu bytes",
				 trace->name, trace->lines, line->length);
	if (end != NULL)
		line->length = (size_t)(end + 1 - line->data);
	trace->unread = span_skip(trace->unread, line->length);
	return 1;
}

static int next_row(struct trace *trace, struct step *step, struct error *error) {
	struct span line;
	int status;
	while ((status = next_line(trace, &line, error)) > 0) {
		struct error cause;
		status = twitter_parse(line, trace->dataset->prefix, step, &cause);
		if (status < 0)
			return error_set(error, status, "%s, line %" PRIu64 ": %s", trace->name,
					 trace->lines, cause.text);
		if (status > 0)
			break;
	}
	return status;
}

int trace_next(struct trace *trace, struct step *step, struct error *error) {
	int status = trace->format == TRACE_BE32 ? next_key(trace, step, error)
						 : next_row(trace, step, error);
	trace->requests += status > 0;
	return status;
}
