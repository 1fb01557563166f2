// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A server's certificate and passwords: reading their files, at the start and again while it
// serves. A file that cannot be used leaves what was read before in force.
//
// Any thread may call these. A lock inside guards what a reload replaces, and no lock of ours is
// taken under it. A server without -Z, -Y and -S has NULL for its `security`.

#pragma once

#include "common/config/serving_settings.h"
#include "common/net/tls.h"
#include "common/server/stat_writer.h"

// A connection's login is one of these two, or else a number that stands for one line of the
// password file, in this process and in the next.
enum {
	LOGIN_NOT_NEEDED,
	LOGIN_AWAITED,
};

struct security;

// Call it before privileges are dropped, since only root may be able to read the files. The
// settings must outlive it.
int security_open(struct security **opened, const struct serving_settings *settings,
		  struct error *error);
void security_close(struct security *security);
// For --check-config.
int security_check(const struct serving_settings *settings, struct error *error);
// Warns of what the operator may not expect. Call it once privileges are dropped.
void security_announce(const struct security *security);

// Reads all the files again, and logs the outcome.
void security_reload(struct security *security);
// Runs `refresh_certs`.
void security_answer_refresh(struct security *security, struct buffer *output);
// Whether the latest reading of any file failed.
bool security_reload_failed(const struct security *security);

// NULL if memory is short. `choice` is not LISTEN_NOTLS.
struct tls *security_accept(struct security *security, int socket, enum listen_tls choice);

// The login, or LOGIN_AWAITED if the pair is wrong. Its time does not depend on how wrong.
uint32_t security_log_in(struct security *security, struct span user, struct span password);
bool security_has_login(struct security *security, uint32_t login);

void security_print_stats(const struct security *security, const struct stat_writer *writer);
void security_print_settings(const struct security_settings *settings,
			     const struct stat_writer *writer);
