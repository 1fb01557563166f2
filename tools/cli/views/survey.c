// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/views/survey.h"

#include "common/base/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum stage {
	STAGE_IDLE, // it has no thread
	STAGE_ASKING,
	STAGE_ANSWERING, // the server has shown that it is alive, and works on a long question
	STAGE_DONE, // the thread has yet to be joined
};

// The asking of one server.
struct inquiry {
	// Writer: the main thread, while there is no other.
	struct survey *survey;
	size_t index;
	pthread_t thread;
	uint64_t due_ms;
	// Writer: the main thread.
	bool is_awaited;
	// Writer: the holder of the survey's lock.
	enum stage stage;
	// Writer: the inquiry's thread. The main thread reads them at STAGE_DONE.
	struct survey_result result;
	bool was_in_time;
};

int survey_open(struct survey *survey, const struct survey_settings *settings,
		struct question question, struct error *error) {
	*survey = (struct survey){
		.question = question,
		.timeout_ms = (uint64_t)(MAX(settings->timeout_s, 0.1) * 1000),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_changed = PTHREAD_COND_INITIALIZER,
	};
	int status = targets_load(&survey->targets, &settings->targets, error);
	if (status < 0)
		return status;
	survey->results = calloc(survey->targets.count, sizeof(*survey->results));
	survey->inquiries = calloc(survey->targets.count, sizeof(*survey->inquiries));
	if (survey->results == NULL || survey->inquiries == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < survey->targets.count; i++)
		survey->inquiries[i] = (struct inquiry){survey, i, .is_awaited = true};
	// A cluster may have more servers than the usual soft limit of 1,024 descriptors.
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
	return 0;
}

static void reach_stage(struct inquiry *inquiry, enum stage stage) {
	pthread_mutex_lock(&inquiry->survey->lock);
	inquiry->stage = stage;
	pthread_cond_signal(&inquiry->survey->has_changed);
	pthread_mutex_unlock(&inquiry->survey->lock);
}

// The kernel completes a connection for a server that has stopped, so that is no sign of life.
static int await_sign_of_life(struct inquiry *inquiry, struct remote *remote, struct error *error) {
	struct span line;
	int status = remote_send(remote, SPAN("version\r\n"), error);
	if (status == 0)
		status = remote_read_line(remote, &line, error);
	if (status == 0)
		reach_stage(inquiry, STAGE_ANSWERING);
	return status;
}

static int ask(struct inquiry *inquiry, json_t *answer, struct error *error) {
	const struct survey *survey = inquiry->survey;
	struct remote remote;
	int status = targets_connect(&survey->targets, inquiry->index, &remote, error);
	if (status < 0)
		return status;
	if (survey->question.is_long && survey_is_of_cluster(survey))
		status = await_sign_of_life(inquiry, &remote, error);
	if (status == 0)
		status = survey->question.ask(survey->question.context, &remote, answer, error);
	remote_close(&remote);
	return status;
}

// The same advice would be repeated for each of a cluster's servers.
static void drop_advice(struct error *error) {
	char *advice = strrchr(error->text, ';');
	if (advice != NULL && strstr(advice, remote_cure(SOCK_STREAM)) != NULL)
		*advice = '\0';
}

static void *run_inquiry(void *argument) {
	struct inquiry *inquiry = argument;
	struct survey_result *result = &inquiry->result;
	json_t *answer = json_object();
	result->status = ask(inquiry, answer, &result->error);
	if (result->status < 0 && survey_is_of_cluster(inquiry->survey))
		drop_advice(&result->error);
	result->answer = result->status == 0 ? json_incref(answer) : NULL;
	json_decref(answer);
	inquiry->was_in_time = result->status == 0 && clock_steady_ms() <= inquiry->due_ms;
	reach_stage(inquiry, STAGE_DONE);
	return NULL;
}

static void start(struct inquiry *inquiry, struct survey_result *result, uint64_t due_ms) {
	inquiry->due_ms = due_ms;
	int code = pthread_create(&inquiry->thread, NULL, run_inquiry, inquiry);
	if (code == 0)
		inquiry->stage = STAGE_ASKING;
	else
		result->status =
			error_set(&result->error, -code, "cannot start a thread to ask %s: %s",
				  inquiry->survey->targets.names[inquiry->index], strerror(code));
}

static void await(struct survey *survey, const struct inquiry *inquiry) {
	for (uint64_t now_ms;
	     inquiry->stage == STAGE_ASKING || inquiry->stage == STAGE_ANSWERING;) {
		if (inquiry->stage == STAGE_ANSWERING || !survey_is_of_cluster(survey)) {
			pthread_cond_wait(&survey->has_changed, &survey->lock);
			continue;
		}
		if (!inquiry->is_awaited || (now_ms = clock_steady_ms()) >= inquiry->due_ms)
			return;
		uint64_t until_ns =
			clock_read_ns(CLOCK_MONOTONIC) + (inquiry->due_ms - now_ms) * 1000000;
		struct timespec until = {(time_t)(until_ns / 1000000000),
					 (long)(until_ns % 1000000000)};
		pthread_cond_clockwait(&survey->has_changed, &survey->lock, CLOCK_MONOTONIC,
				       &until);
	}
}

// A server whose last answer was an error keeps that error until there is a new answer.
static void collect(struct survey *survey, struct inquiry *inquiry, struct survey_result *result) {
	inquiry->is_awaited = inquiry->stage == STAGE_DONE && inquiry->was_in_time;
	if (inquiry->stage == STAGE_DONE) {
		pthread_join(inquiry->thread, NULL);
		inquiry->stage = STAGE_IDLE;
		*result = inquiry->result;
	} else if (result->status == 0) {
		result->status = error_set(&result->error, -ETIMEDOUT,
					   "%s has not answered in %g s; --timeout waits longer",
					   survey->targets.names[inquiry->index],
					   (double)survey->timeout_ms / 1000);
	}
}

void survey_ask(struct survey *survey) {
	uint64_t due_ms = clock_steady_ms() + survey->timeout_ms;
	pthread_mutex_lock(&survey->lock);
	for (size_t i = 0; i < survey->targets.count; i++) {
		json_decref(survey->results[i].answer);
		survey->results[i].answer = NULL;
		if (survey->inquiries[i].stage == STAGE_IDLE)
			start(&survey->inquiries[i], &survey->results[i], due_ms);
	}
	for (size_t i = 0; i < survey->targets.count; i++)
		await(survey, &survey->inquiries[i]);
	for (size_t i = 0; i < survey->targets.count; i++)
		collect(survey, &survey->inquiries[i], &survey->results[i]);
	pthread_mutex_unlock(&survey->lock);
}

int survey_close(struct survey *survey, int exit_status) {
	size_t count = survey->results && survey->inquiries ? survey->targets.count : 0;
	for (size_t i = 0; i < count; i++) {
		pthread_mutex_lock(&survey->lock);
		if (survey->inquiries[i].stage != STAGE_IDLE)
			_exit(exit_status);
		pthread_mutex_unlock(&survey->lock);
		json_decref(survey->results[i].answer);
	}
	free(survey->results);
	free(survey->inquiries);
	targets_free(&survey->targets);
	return exit_status;
}

static const char *state_of(int status) {
	switch (-status) {
	case 0:
		return "up";
	case ETIMEDOUT:
		return "slow";
	case ECONNREFUSED:
	case ECONNRESET:
	case EHOSTUNREACH:
	case ENETUNREACH:
		return "down";
	default:
		return "error";
	}
}

json_t *survey_entry(const struct survey *survey, size_t index) {
	const struct survey_result *result = &survey->results[index];
	return json_pack("{s:o,s:s,s:o*}", "server",
			 escaped_string(span_of(survey->targets.names[index])), "state",
			 state_of(result->status), "error",
			 result->status < 0 ? escaped_string(span_of(result->error.text)) : NULL);
}

static size_t count_errors(const json_t *entries) {
	size_t count = 0;
	for (size_t i = 0; i < json_array_size(entries); i++)
		count += json_object_get(json_array_get(entries, i), "error") != NULL;
	return count;
}

int entries_exit_status(const json_t *entries) {
	return count_errors(entries) > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

void entries_describe_errors(struct buffer *text, const json_t *entries) {
	if (count_errors(entries) > 0)
		buffer_append_format(text, "\nThe sums leave out %zu of %zu servers:\n",
				     count_errors(entries), json_array_size(entries));
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const char *error = field_text(json_array_get(entries, i), "error");
		if (error[0] != '\0')
			buffer_append_format(text, "  %s\n", error);
	}
}

int read_group_if_allowed(const struct stats_group *group, struct remote *remote, json_t *answer,
			  const char *member, struct error *error) {
	json_t *report = json_object();
	int status = stats_group_read(group, remote, report, error);
	json_object_set_new(answer, member, report);
	return status == -EREMOTEIO ? 0 : status;
}
