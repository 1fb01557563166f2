// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/request.h"

#include <ctype.h>

#define VALUE_LENGTH_LIMIT (INT32_MAX - 2)
// Enough for the name of any command that takes many keys, and the space after it.
#define NAME_SEARCH_BYTES 8
// Two letters and CRLF. To memcached a shorter line is malformed, and not an unknown command.
#define SHORTEST_LINE_BYTES 4

#define COMMAND_ROW(enumerator, handler, name, ...) {{name, sizeof(name) - 1}, __VA_ARGS__},
const struct command_row command_table[COMMAND_UNKNOWN + 1] = {COMMANDS(COMMAND_ROW)};

enum command command_find(struct span name) {
	enum command command = 0;
	while (command < COMMAND_UNKNOWN && !span_equal(command_table[command].name, name))
		command++;
	return command;
}

bool request_read_number(struct span word, uint64_t *number) {
	return span_to_unsigned(span_skip(word, span_starts_with(word, SPAN("+"))), number);
}

bool request_read_exptime(struct span word, int32_t *exptime) {
	bool negative = span_starts_with(word, SPAN("-"));
	uint64_t magnitude = 0;
	bool has_sign = negative || span_starts_with(word, SPAN("+"));
	if (!span_to_unsigned(span_skip(word, has_sign), &magnitude) || magnitude > INT64_MAX)
		return false;
	*exptime = (int32_t)(uint32_t)(negative ? -magnitude : magnitude);
	return true;
}

static bool take_number(struct span *words, uint64_t *number) {
	return request_read_number(span_take_word(words), number);
}

// Further words are ignored, since memcached's proxy turns noreply into an unknown word when it
// wants the reply.
bool request_read_storage_line(const struct request *request, struct storage_line *line) {
	struct span words = request->arguments;
	bool is_fill = request->command == COMMAND_LEASE_SET;
	*line = (struct storage_line){0};
	if ((is_fill && !take_number(&words, &line->lease_token)) ||
	    !take_number(&words, &line->flags) ||
	    !request_read_exptime(span_take_word(&words), &line->exptime))
		return false;
	span_take_word(&words);
	if (request->command == COMMAND_CAS)
		return take_number(&words, &line->cas);
	struct span word = span_take_word(&words);
	line->has_version = is_fill && span_starts_with(word, SPAN("V"));
	if (line->has_version && !span_to_unsigned(span_skip(word, 1), &line->version))
		return false;
	word = line->has_version ? span_take_word(&words) : word;
	return !is_fill || !span_starts_with(word, SPAN("E")) ||
	       span_to_unsigned(span_skip(word, 1), &line->chosen_cas);
}

// [SECONDS], and perhaps the word that memcached's proxy puts in place of noreply. A hold-off that
// cannot be read is an error. If it were ignored, the client would believe that it had one.
bool request_read_holdoff(const struct request *request, int32_t *exptime) {
	struct span words = request->arguments;
	struct span word = span_take_word(&words);
	uint64_t seconds = 0;
	if (request_read_number(word, &seconds))
		word = span_take_word(&words);
	*exptime = (int32_t)seconds;
	return seconds <= INT32_MAX && words.length == 0 &&
	       (word.length == 0 || isalpha((unsigned char)word.data[0]));
}

bool request_is_http(const struct request *request, struct span input) {
	struct span line = {input.data, request->line_bytes};
	const char *space = memrchr(line.data, ' ', line.length);
	return request->command == COMMAND_UNKNOWN && space != NULL &&
	       span_starts_with(span_skip(line, (size_t)(space - line.data)), SPAN(" HTTP/"));
}

static enum parse_status request_fail(struct request *request, const char *error) {
	request->error = error;
	return PARSE_INVALID;
}

static enum command take_command(struct span *line) {
	return span_starts_with(*line, SPAN(" ")) ? COMMAND_UNKNOWN
						  : command_find(span_take_word(line));
}

static size_t line_limit_bytes(struct span input) {
	if (input.length < LINE_LIMIT_BYTES)
		return LINE_LIMIT_BYTES;
	input.length = NAME_SEARCH_BYTES;
	return command_table[take_command(&input)].syntax >= SYNTAX_KEYS ? KEYS_LINE_LIMIT_BYTES
									 : LINE_LIMIT_BYTES;
}

static struct span without_trailing_spaces(struct span text) {
	while (text.length > 0 && text.data[text.length - 1] == ' ')
		text.length--;
	return text;
}

static bool take_noreply(struct span *words) {
	const struct span ending = SPAN(" noreply");
	if (words->length < ending.length ||
	    !span_equal(span_skip(*words, words->length - ending.length), ending))
		return false;
	words->length -= ending.length;
	return true;
}

// Checks that no word is missing and notes the value's length, so that whatever else is wrong
// with the line, its value is never taken for commands.
static bool measure_request(struct request *request, struct span words) {
	const struct command_row *row = &command_table[request->command];
	for (unsigned position = 1; position <= row->fewest_words; position++) {
		struct span word = span_take_word(&words);
		uint64_t value_bytes = 0;
		if (word.length == 0)
			return false;
		if (position != row->length_word)
			continue;
		if (!request_read_number(word, &value_bytes) || value_bytes > VALUE_LENGTH_LIMIT)
			return false;
		request->body_bytes = value_bytes + 2;
	}
	return true;
}

static bool keys_fit(struct span keys) {
	while (keys.length > KEY_LIMIT_BYTES) {
		const char *space = memrchr(keys.data, ' ', KEY_LIMIT_BYTES + 1);
		if (space == NULL)
			return false;
		keys = span_skip(keys, (size_t)(space - keys.data) + 1);
	}
	return true;
}

static enum parse_status parse_line(struct span line, struct request *request) {
	request->command = take_command(&line);
	if (request->command == COMMAND_UNKNOWN)
		return request_fail(request, request->line_bytes < SHORTEST_LINE_BYTES
						     ? ERROR_BAD_FORMAT
						     : "ERROR");
	if (!measure_request(request, line))
		return request_fail(request, ERROR_BAD_FORMAT);

	enum syntax syntax = command_table[request->command].syntax;
	if (syntax == SYNTAX_TIMED_KEYS &&
	    !request_read_exptime(span_take_word(&line), &request->exptime))
		return request_fail(request, ERROR_BAD_EXPTIME);
	if (syntax != SYNTAX_WORDS)
		request->key = span_take_word(&line);
	request->arguments = without_trailing_spaces(line);
	request->noreply =
		command_table[request->command].takes_noreply && take_noreply(&request->arguments);
	if (request->key.length > KEY_LIMIT_BYTES ||
	    (syntax >= SYNTAX_KEYS && !keys_fit(request->arguments)))
		return request_fail(request, ERROR_BAD_FORMAT);
	return PARSE_OK;
}

enum parse_status request_parse_from(struct span input, size_t searched_bytes,
				     struct request *request) {
	*request = (struct request){.command = COMMAND_UNKNOWN};
	size_t limit = line_limit_bytes(input);
	size_t search_bytes = MIN(input.length, limit);
	const char *end = searched_bytes < search_bytes ? memchr(input.data + searched_bytes, '\n',
								 search_bytes - searched_bytes)
							: NULL;
	if (end == NULL) {
		request->error = "CLIENT_ERROR line too long";
		return search_bytes < limit ? PARSE_INCOMPLETE : PARSE_OVERSIZE;
	}
	struct span line = {input.data, (size_t)(end - input.data)};
	request->line_bytes = line.length + 1;
	if (line.length > 0 && end[-1] == '\r')
		line.length--;
	return parse_line(line, request);
}
