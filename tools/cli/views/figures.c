// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/views/figures.h"

#include <stdlib.h>

void set_real(json_t *object, const char *name, double value) {
	json_object_set_new(object, name, json_real(value));
}

void set_share(json_t *object, const char *name, double part, double whole) {
	json_object_set_new(object, name,
			    whole > 0 ? json_real(MIN(part / whole, 1)) : json_null());
}

json_t *copy_fields(const json_t *source, const char *const *names) {
	json_t *copy = json_object();
	for (; *names != NULL; names++)
		json_object_set(copy, *names, json_object_get(source, *names));
	return copy;
}

json_t *fields_with_prefix(const json_t *source, const char *prefix) {
	json_t *fields = json_object();
	const char *name;
	json_t *value;
	json_object_foreach((json_t *)source, name, value) {
		if (span_starts_with(span_of(name), span_of(prefix)))
			json_object_set(fields, name + strlen(prefix), value);
	}
	return fields;
}

// Integers stay integers, since a double cannot hold every count of bytes.
static json_t *sum_of_numbers(const json_t *left, const json_t *right) {
	json_int_t sum;
	if (json_is_real(left) || json_is_real(right) ||
	    __builtin_add_overflow(json_integer_value(left), json_integer_value(right), &sum))
		return json_real(json_number_value(left) + json_number_value(right));
	return json_integer(sum);
}

void add_fields(json_t *sum, const json_t *part) {
	const char *name;
	json_t *value;
	json_object_foreach((json_t *)part, name, value) {
		const json_t *earlier = json_object_get(sum, name);
		if (json_is_number(value))
			json_object_set_new(sum, name, sum_of_numbers(earlier, value));
		else if (json_is_string(value) && earlier == NULL)
			json_object_set(sum, name, value);
	}
}

json_t *sum_of_members(const json_t *parts, const char *member) {
	json_t *sum = json_object();
	for (size_t i = 0; i < json_array_size(parts); i++)
		add_fields(sum, json_object_get(json_array_get(parts, i), member));
	return sum;
}

json_t *members_of(const json_t *parts, const char *member) {
	json_t *members = json_array();
	// Appending NULL does nothing.
	for (size_t i = 0; i < json_array_size(parts); i++)
		json_array_append(members, json_object_get(json_array_get(parts, i), member));
	return members;
}

// The sum that `row` belongs to, which joins `sums` on first use. `index` finds it by its name.
static json_t *sum_for_row(json_t *sums, json_t *index, const json_t *row, const char *name,
			   const char *second_name) {
	// A text has no line feed, since it is escaped.
	json_t *full_name = json_sprintf("%s\n%s", field_text(row, name),
					 second_name != NULL ? field_text(row, second_name) : "");
	json_t *sum = json_object_get(index, json_string_value(full_name));
	if (sum == NULL) {
		sum = json_object();
		json_object_set(index, json_string_value(full_name), sum);
		json_array_append_new(sums, sum);
	}
	json_decref(full_name);
	return sum;
}

json_t *sum_of_rows(const json_t *parts, const char *member, const char *name,
		    const char *second_name) {
	json_t *sums = json_array(), *index = json_object();
	for (size_t part = 0; part < json_array_size(parts); part++) {
		const json_t *rows = json_object_get(json_array_get(parts, part), member);
		for (size_t i = 0; i < json_array_size(rows); i++) {
			const json_t *row = json_array_get(rows, i);
			add_fields(sum_for_row(sums, index, row, name, second_name), row);
		}
	}
	json_decref(index);
	return sums;
}

double weigh_by_field(const json_t *row, const void *name) {
	return field_number(row, name);
}

struct ranked_row {
	double weight;
	size_t position; // keeps rows of equal weight in their order
	json_t *row;
};

static int by_weight(const void *left, const void *right) {
	const struct ranked_row *first = left, *second = right;
	if (first->weight != second->weight)
		return first->weight < second->weight ? 1 : -1;
	return first->position > second->position ? 1 : -1;
}

void rows_rank(json_t *rows, row_weigher *weigh, const void *context) {
	size_t count = json_array_size(rows);
	struct ranked_row *ranking = count > 0 ? calloc(count, sizeof(*ranking)) : NULL;
	if (ranking == NULL)
		return;
	for (size_t i = 0; i < count; i++) {
		json_t *row = json_incref(json_array_get(rows, i));
		ranking[i] = (struct ranked_row){weigh(row, context), i, row};
	}
	qsort(ranking, count, sizeof(*ranking), by_weight);
	json_array_clear(rows);
	for (size_t i = 0; i < count; i++) {
		if (ranking[i].weight > 0)
			json_array_append(rows, ranking[i].row);
		json_decref(ranking[i].row);
	}
	free(ranking);
}

void rows_keep(json_t *rows, size_t count) {
	while (json_array_size(rows) > count)
		json_array_remove(rows, json_array_size(rows) - 1);
}

double share_of(const json_t *row, const json_t *total, const char *name) {
	double whole = field_number(total, name);
	return whole > 0 ? field_number(row, name) / whole : 0;
}
