// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Opens a cluster file for a subcommand, and turns libmemlane's statuses into one-line errors.

#include "bench/cluster_options.h"

#include "libmemlane/topology/topology.h"

#include <errno.h>

// How long a command waits to deliver a delete that the client queued for an unreachable server.
#define SETTLE_MS 1500

int cluster_session_load(struct cluster_session *session, const struct cluster_choice *choice,
			 struct error *error) {
	if (choice->path == NULL)
		return error_set(error, -EINVAL, "name the cluster file with --cluster FILE");
	struct memlane_error cause;
	session->config = memlane_config_load(choice->path, &cause);
	if (session->config == NULL)
		return error_set(error, -EINVAL, "%s", cause.text);
	if (credentials_are_given(&choice->credentials))
		session->config->settings.credentials = choice->credentials;
	const struct cluster *cluster;
	return cluster_choose(session->config, choice->name, &cluster, error);
}

int cluster_session_open(struct cluster_session *session, const struct cluster_choice *choice,
			 struct error *error) {
	int status = cluster_session_load(session, choice, error);
	if (status < 0)
		return status;
	struct memlane_error cause;
	// A command soon exits, so it cannot promise to repeat a delete that a server has missed.
	static const char *const settings[] = {"replays-deletes=no", NULL};
	session->client = memlane_client_open(
		session->config,
		MEMLANE_CLIENT_OPTIONS(.cluster = choice->name, .settings = settings), &cause);
	return session->client != NULL ? 0 : error_set(error, -EIO, "%s", cause.text);
}

void cluster_session_close(struct cluster_session *session) {
	memlane_client_close(session->client);
	memlane_config_free(session->config);
}

int cluster_session_call(struct cluster_session *session, const struct memlane_request *request,
			 const struct memlane_result **result, struct error *error) {
	enum memlane_status status = memlane_call(session->client, request, result);
	if (status == MEMLANE_LOST) {
		struct memlane_request again = *request;
		again.options |= MEMLANE_OVER_TCP;
		status = memlane_call(session->client, &again, result);
	}
	if (status == MEMLANE_OK || status == MEMLANE_MISS)
		return status == MEMLANE_OK;
	if (status != MEMLANE_QUEUED)
		return error_set(error, -EREMOTEIO, "%s: %s", memlane_status_name(status),
				 (*result)->message);
	if (memlane_client_settle(session->client, SETTLE_MS) == MEMLANE_OK &&
	    request->verb == MEMLANE_DELETE)
		return 1;
	return error_set(error, -EHOSTDOWN,
			 "%s; it has missed the write, so repeat this once it is back",
			 (*result)->message);
}

int cluster_check_key(const char *key, struct error *error) {
	if (memlane_key_is_valid(key, strlen(key)))
		return 0;
	return error_set(error, -EINVAL,
			 "a key is 1 to %d bytes with no space or control character, not '%.60s'",
			 MEMLANE_KEY_LIMIT_BYTES, key);
}
