// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Carries commands to servers: the event loop over the TCP connections and the UDP socket. It knows
// nothing of server pools or of which server owns a key. Commands enter by server_submit().

#pragma once

#include "libmemlane/transport/server.h"

int transport_open(struct transport *transport, const struct memlane_config *config,
		   struct error *error);
// No command's `done` is called.
void transport_close(struct transport *transport);

// Waits at most `wait_ms`, and deals with all that has arrived or timed out.
void transport_receive(struct transport *transport, uint64_t wait_ms);
// Sends what has been submitted, as far as the window and the sockets allow.
void transport_send(struct transport *transport);
// Does both, for at most `wait_ms`, while a server is being probed or is catching up on deletes.
void transport_recover(struct transport *transport, uint64_t wait_ms);
// When receiving or sending is next needed, whatever arrives.
uint64_t transport_due_ms(const struct transport *transport);
bool transport_has_queued_deletes(const struct transport *transport);
