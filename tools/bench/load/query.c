// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A load knows what each hit should be, so it compares the reply with that, byte for byte. Parsing
// every value and then checking it was measured at up to 40% more instructions, and a load must
// stay ahead of the server. The reply parser sees only what is not an expected hit, to say what it
// is.

#include "bench/load/query.h"

#include "common/proto/reply_parser.h"

// No right line is this long, so a reply that has no line end by then will never be right.
#define LINE_LIMIT_BYTES 512

void query_append(struct buffer *buffer, const struct dataset *dataset, struct query *query) {
	buffer_append(buffer, SPAN("get"));
	for (uint16_t i = 0; i < query->count; i++) {
		struct entry entry = dataset_entry(dataset, query->numbers[i]);
		if (entry.key_bytes + strlen(" \r\n") > buffer->limit - buffer->length) {
			query->count = i;
			break;
		}
		buffer_append(buffer, SPAN(" "));
		key_append(buffer, dataset->prefix, entry);
	}
	buffer_append(buffer, SPAN("\r\n"));
}

static void append_header(struct buffer *buffer, struct span prefix, struct entry entry) {
	buffer_append(buffer, SPAN("VALUE "));
	key_append(buffer, prefix, entry);
	buffer_append(buffer, SPAN(" 0 "));
	buffer_append_unsigned(buffer, entry.value_bytes);
	buffer_append(buffer, SPAN("\r\n"));
}

void query_append_hit(struct buffer *buffer, const struct dataset *dataset, uint32_t number) {
	char key[KEY_LIMIT_BYTES];
	struct entry entry = dataset_entry(dataset, number);
	append_header(buffer, dataset->prefix, entry);
	value_append(buffer, key_write(key, dataset->prefix, entry), entry.value_bytes);
	buffer_append(buffer, SPAN("\r\n"));
}

bool template_init(struct request_template *template, const struct dataset *dataset,
		   struct query example) {
	*template = (struct request_template){
		.get = buffer_growing(SIZE_MAX),
		.header = buffer_growing(SIZE_MAX),
		.prefix_bytes = dataset->prefix.length,
		.key_bytes = dataset->key_bytes,
		.value_bytes = dataset->value_bytes,
	};
	if (dataset->sizes != SIZES_FIXED)
		return true;
	query_append(&template->get, dataset, &example);
	append_header(&template->header, dataset->prefix, dataset_entry(dataset, 0));
	template->hit_bytes = template->header.length + template->value_bytes + strlen("\r\n");
	return !template->get.overflowed && !template->header.overflowed;
}

void template_free(struct request_template *template) {
	buffer_free(&template->get);
	buffer_free(&template->header);
}

// 0 if two texts are equal from `start` to `end`. It compares a word at a time, so `end` must be at
// least a word into both.
static inline uint64_t text_difference(const char *left, const char *right, size_t start,
				       size_t end) {
	size_t last = end - sizeof(uint64_t);
	uint64_t difference = word_at(left + last) ^ word_at(right + last);
	if (end - start < sizeof(uint64_t))
		return difference >> 8 * (start - last);
	for (size_t i = start; i < last; i += sizeof(uint64_t))
		difference |= word_at(left + i) ^ word_at(right + i);
	return difference;
}

// This stores nothing and has few branches, so the CPU can overlap the checks of several hits.
static inline bool is_hit(const struct request_template *template, const char *text,
			  uint32_t number) {
	struct span header = buffer_span(&template->header);
	struct span key = {text + strlen("VALUE "), template->key_bytes};
	struct span value = {text + header.length, template->value_bytes};
	size_t digits = strlen("VALUE ") + template->prefix_bytes;
	uint64_t difference = word_at(text + digits) ^ key_digits(number);
	if (digits >= sizeof(uint64_t))
		difference |= text_difference(text, header.data, 0, digits);
	else
		difference |= (word_at(text) ^ word_at(header.data)) << (64 - 8 * digits);
	difference |= text_difference(text, header.data, digits + KEY_DIGITS, header.length);
	difference |= value_difference(value, value_first_word(key, value.length));
	return difference == 0 && memcmp(value.data + value.length, "\r\n", 2) == 0;
}

__attribute__((flatten)) bool template_all_hit(const struct request_template *template,
					       const char *const *texts, const uint32_t *numbers,
					       unsigned count) {
	for (unsigned i = 0; i < count; i++)
		if (!is_hit(template, texts[i], numbers[i]))
			return false;
	return true;
}

// Takes the hits for the query's next keys from the front of `text`, and returns the rest.
static __attribute__((flatten)) struct span
take_template_hits(const struct request_template *template, struct query *query, struct span text) {
	if (template->header.length == 0)
		return text;
	uint16_t next = query->passed;
	for (; next < query->count && text.length >= template->hit_bytes &&
	       is_hit(template, text.data, query->numbers[next]);
	     next++)
		text = span_skip(text, template->hit_bytes);
	query->hits += next - query->passed;
	query->passed = next;
	return text;
}

static inline bool take_text(struct span *text, struct span expected) {
	if (!span_starts_with(*text, expected))
		return false;
	*text = span_skip(*text, expected.length);
	return true;
}

// Takes a key, if it is the one that key_append() gives for an entry whose number has 32 bits.
static inline bool take_key(struct span *text, struct span prefix, struct entry entry) {
	if (text->length < entry.key_bytes || !span_starts_with(*text, prefix) ||
	    word_at(text->data + prefix.length) != key_digits((uint32_t)entry.number))
		return false;
	for (size_t i = prefix.length + KEY_DIGITS; i < entry.key_bytes; i++)
		if (text->data[i] != KEY_PADDING)
			return false;
	*text = span_skip(*text, entry.key_bytes);
	return true;
}

// Takes decimal digits, if they are those of `expected`.
static inline bool take_number(struct span *text, uint32_t expected) {
	uint64_t number = 0;
	size_t count = 0;
	for (; count < text->length && number <= expected && text->data[count] >= '0' &&
	       text->data[count] <= '9';
	     count++)
		number = number * 10 + (uint64_t)(text->data[count] - '0');
	*text = span_skip(*text, count);
	return count > 0 && number == expected;
}

// Takes one right hit without the template: after a miss, or where sizes vary. Values come in the
// order of their keys, so the keys before the one with the value's digits were misses.
static bool take_hit(const struct dataset *dataset, struct query *query, struct span *text) {
	struct span rest = *text;
	if (!take_text(&rest, SPAN("VALUE ")) || rest.length < dataset->prefix.length + KEY_DIGITS)
		return false;
	uint64_t digits = word_at(rest.data + dataset->prefix.length);
	unsigned position = query->passed;
	while (position < query->count && key_digits(query->numbers[position]) != digits)
		position++;
	if (position == query->count)
		return false;
	struct entry entry = dataset_entry(dataset, query->numbers[position]);
	struct span key = {rest.data, entry.key_bytes};
	if (!take_key(&rest, dataset->prefix, entry) || !take_text(&rest, SPAN(" 0 ")) ||
	    !take_number(&rest, entry.value_bytes) || !take_text(&rest, SPAN("\r\n")) ||
	    rest.length < entry.value_bytes + strlen("\r\n") ||
	    !value_matches((struct span){rest.data, entry.value_bytes}, key))
		return false;
	rest = span_skip(rest, entry.value_bytes);
	if (!take_text(&rest, SPAN("\r\n")))
		return false;
	*text = rest;
	query->passed = (uint16_t)(position + 1);
	query->hits++;
	return true;
}

// The parser accepts whatever some server may send, such as extra spaces or a CAS. A benchmark
// stores every value with flags of 0 and asks for no CAS, so here any other spelling is damage.
static bool has_exact_header(const struct parsed_reply *reply) {
	struct span rest = reply->line;
	uint64_t length;
	if (!take_text(&rest, SPAN("VALUE ")) || reply->key.data != rest.data)
		return false;
	rest = span_skip(rest, reply->key.length);
	return take_text(&rest, SPAN(" 0 ")) && span_to_unsigned(rest, &length) &&
	       length <= VALUE_LIMIT_BYTES;
}

// For text that starts with neither END nor a right VALUE line.
static enum verdict check_other_line(struct span *text, struct span *refusal) {
	const char *end = memchr(text->data, '\n', text->length);
	if (end == NULL)
		return text->length < LINE_LIMIT_BYTES ? VERDICT_UNFINISHED : VERDICT_DAMAGED;
	if (!span_starts_with(*text, SPAN("SERVER_ERROR")) &&
	    !span_starts_with(*text, SPAN("END_PARTIAL ")))
		return VERDICT_DAMAGED;
	*refusal = (struct span){text->data, (size_t)(end + 1 - text->data)};
	*text = span_skip(*text, refusal->length);
	return VERDICT_REFUSED;
}

// Finds out why `text` starts with neither a right hit nor END. The parser gives a VALUE line even
// while its data block is incomplete, so a damaged line is found without waiting for the rest.
static enum verdict diagnose(struct span *text, struct span *refusal) {
	struct span rest = *text;
	struct parsed_reply reply;
	enum reply_progress progress = reply_parse(&rest, &reply);
	if (!has_exact_header(&reply))
		return check_other_line(text, refusal);
	if (progress == REPLY_INCOMPLETE)
		return VERDICT_UNFINISHED;
	bool is_intact = progress == REPLY_COMPLETE && value_matches(reply.data, reply.key);
	return is_intact ? VERDICT_OTHER_KEY : VERDICT_DAMAGED;
}

enum verdict query_check(const struct dataset *dataset, const struct request_template *template,
			 struct query *query, struct span *text, struct span *refusal) {
	do {
		*text = take_template_hits(template, query, *text);
		if (take_text(text, SPAN("END\r\n")))
			return VERDICT_RIGHT;
	} while (take_hit(dataset, query, text));
	return text->length > 0 ? diagnose(text, refusal) : VERDICT_UNFINISHED;
}
