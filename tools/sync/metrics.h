// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The page that Prometheus reads.

#pragma once

#include "sync/delivery/verify.h"

#include <event2/http.h>

// Serves /metrics at the address in the settings. End it with evhttp_free().
int metrics_serve(struct evhttp **http, struct event_base *base, struct verifier *verifier,
		  struct error *error);
