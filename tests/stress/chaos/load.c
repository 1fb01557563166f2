// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Writes and reads until SIGTERM, through any outage, and checks every reply. Then it reads all
// keys once more and prints its tallies. The first wrong answer ends it with status 1.
// SIGUSR1 brings more keys into use, so that the index grows when a test wants it to.

#include "stress/chaos/load.h"

#include "common/base/log.h"
#include "common/base/random.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define HOT_KEYS 64
#define WARM_KEYS 4096
#define KEYS_PER_SIGNAL 8192
// Far longer than any stall. A write that was given up on could still land, and mislead the oracle.
#define HANG_S 30
#define RECONNECT_PAUSE_US 2000

void load_fail(const char *format, ...) {
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	// NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized)
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	log_error("%s", text);
	_exit(EXIT_FAILURE);
}

void load_require(const struct load *load, enum verdict verdict, struct reading reading,
		  const char *path) {
	if (verdict != VERDICT_SOUND)
		load_fail("%s (over %s: key %u, versions %u to %u were possible)",
			  verdict_text(verdict), path, reading.key, reading.floor,
			  load->oracle.histories[reading.key].sent);
}

// Hot keys make readers and writers meet; the others fill the store. Past the keys in use, only
// evictable ones are picked.
uint32_t actor_pick_key(struct actor *actor) {
	uint64_t bounds[] = {HOT_KEYS, WARM_KEYS, actor->load->keys_in_use, KEY_COUNT};
	uint64_t bound = bounds[random_below(&actor->random_state, ARRAY_LENGTH(bounds))];
	uint32_t key = (uint32_t)random_below(&actor->random_state, bound);
	return key < actor->load->keys_in_use ? key : key | 1;
}

bool actor_connect(struct actor *actor) {
	struct error error;
	while (actor->remote.socket < 0 && !actor->load->stopping) {
		if (remote_open(&actor->remote, actor->load->server, REMOTE_TCP, &error) < 0) {
			usleep(RECONNECT_PAUSE_US);
			continue;
		}
		struct timeval timeout = {.tv_sec = HANG_S};
		setsockopt(actor->remote.socket, SOL_SOCKET, SO_RCVTIMEO, &timeout,
			   sizeof(timeout));
		setsockopt(actor->remote.socket, SOL_SOCKET, SO_SNDTIMEO, &timeout,
			   sizeof(timeout));
	}
	return !actor->load->stopping;
}

void actor_disconnect(struct actor *actor, int status, const struct error *error) {
	if (status == -ETIMEDOUT)
		load_fail("the control plane has not answered for %d s", HANG_S);
	if (status != -ECONNRESET && status != -EPIPE)
		load_fail("%s", error->text);
	remote_close(&actor->remote);
}

static struct actor actor_of(struct load *load, unsigned number) {
	return (struct actor){load, number, random_next(&load->seed), .remote.socket = -1,
			      .request = buffer_growing(SIZE_MAX)};
}

static void actor_end(struct actor *actor) {
	remote_close(&actor->remote);
	buffer_free(&actor->request);
}

static void run_until_signal(struct load *load) {
	static void *(*const roles[])(void *) = {write_over_tcp, write_over_tcp, read_over_tcp,
						 read_over_udp};
	struct actor actors[ARRAY_LENGTH(roles)];
	pthread_t threads[ARRAY_LENGTH(roles)];
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	for (unsigned i = 0; i < ARRAY_LENGTH(roles); i++) {
		actors[i] = actor_of(load, i);
		if (pthread_create(&threads[i], NULL, roles[i], &actors[i]) != 0)
			load_fail("cannot start a thread");
	}
	log_info("running");
	for (int number; sigwait(&signals, &number) == 0 && number == SIGUSR1;)
		load->keys_in_use = MIN(load->keys_in_use + KEYS_PER_SIGNAL, KEY_COUNT);
	load->stopping = true;
	for (unsigned i = 0; i < ARRAY_LENGTH(roles); i++) {
		pthread_join(threads[i], NULL);
		actor_end(&actors[i]);
	}
}

int main(int argc, char **argv) {
	struct load load = {.keys_in_use = WARM_KEYS};
	if (argc != 3 || !span_to_unsigned(span_of(argv[2]), &load.seed))
		load_fail("usage: checked_load HOST:PORT SEED");
	load.server = argv[1];
	// A test that is killed must not leave its load running for ever.
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (!oracle_init(&load.oracle))
		load_fail("no memory for the oracle");
	run_until_signal(&load);
	struct actor final_reader = actor_of(&load, 0);
	read_everything(&final_reader);
	actor_end(&final_reader);
#define PRINT_TALLY(name) printf("tally %s %" PRIu64 "\n", #name, load.name);
	TALLIES(PRINT_TALLY)
	oracle_free(&load.oracle);
	return EXIT_SUCCESS;
}
