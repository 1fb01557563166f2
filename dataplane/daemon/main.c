// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-dataplane. The main thread sets up, and then watches the store and the lcores.

#include "crew.h"
#include "privileges.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#define TICK_MS 50
#define EXIT_USAGE 2

struct daemon {
	struct crew crew;
	struct dataplane_settings settings;
	struct udp_service service;
	struct port port;
	struct store store;
	sigset_t stop_signals;
};

// Sleeps for a tick. -EINTR: the process has been told to stop.
static int await_tick(const struct daemon *daemon) {
	struct timespec tick = {.tv_nsec = TICK_MS * 1000000L};
	return sigtimedwait(&daemon->stop_signals, NULL, &tick) > 0 ? -EINTR : 0;
}

static int check_lanes(struct daemon *daemon, struct error *error) {
	uint32_t lane_count = daemon->store.geometry.lane_count;
	size_t core_count = daemon->settings.eal.workers.count;
	if (core_count <= lane_count)
		return 0;
	store_close(&daemon->store);
	return error_set(error, -E2BIG,
			 "a store of this size has lanes for %u lcores, and --cores names %zu; "
			 "name fewer, or give the control plane a larger -m",
			 lane_count, core_count);
}

static int attach(struct daemon *daemon, struct error *error) {
	for (unsigned ticks = 0;; ticks++) {
		int status = store_attach(&daemon->store, daemon->settings.store_path, error);
		if (status != -ENOENT && status != -EAGAIN)
			return status < 0 ? status : check_lanes(daemon, error);
		if (ticks == 1000 / TICK_MS)
			log_info("waiting for a control plane to make %s ready",
				 daemon->settings.store_path);
		sd_notify(0, "WATCHDOG=1");
		if (await_tick(daemon) < 0)
			return -EINTR;
	}
}

// A control plane that finds the file deleted makes a new one, and cannot mark the old as retired.
static bool store_is_superseded(const struct daemon *daemon) {
	struct stat held;
	struct stat named;
	return store_is_retired(&daemon->store) ||
	       (fstat(daemon->store.descriptor, &held) == 0 &&
		stat(daemon->settings.store_path, &named) == 0 &&
		(held.st_dev != named.st_dev || held.st_ino != named.st_ino));
}

static bool report_silence(const struct daemon *daemon, bool was_silent) {
	uint64_t silence_ms = store_silence_ms(&daemon->store, store_now_ms(&daemon->store));
	bool silent = silence_ms > daemon->service.silence_limit_ms;
	if (silent && !was_silent)
		log_warning("the control plane has been silent for %.1f s; not answering until it "
			    "is back",
			    (double)silence_ms / 1000);
	if (was_silent && !silent)
		log_info("the control plane is back; answering again");
	return silent;
}

// Returns 0 once the store has been superseded.
static int watch(struct daemon *daemon) {
	for (bool silent = false; !store_is_superseded(daemon);) {
		silent = report_silence(daemon, silent);
		if (crew_has_advanced(&daemon->crew))
			sd_notify(0, "WATCHDOG=1");
		if (await_tick(daemon) < 0)
			return -EINTR;
	}
	log_info("the control plane has replaced the store; letting go of the old one");
	return 0;
}

static void announce(const struct daemon *daemon) {
	const struct dataplane_settings *settings = &daemon->settings;
	const struct network_list *addresses = &daemon->service.addresses;
	log_info("serving UDP port %u at %s%s, one queue on each CPU of %s",
		 (unsigned)settings->udp_port, address_format(&addresses->networks[0].address).text,
		 addresses->count > 1 ? " and other addresses" : "", settings->polling.cores);
	sd_notify(0, "READY=1");
}

// Serves the attached store, and then each of its successors.
static int serve(struct daemon *daemon, struct error *error) {
	int status = 0;
	while (status == 0) {
		status = crew_start(&daemon->crew, &daemon->store, error);
		if (status == 0) {
			announce(daemon);
			status = watch(daemon);
			crew_stop(&daemon->crew);
		}
		store_close(&daemon->store);
		if (status == 0)
			status = attach(daemon, error);
	}
	return status;
}

static int open_port(struct daemon *daemon, struct error *error) {
	const struct dataplane_settings *settings = &daemon->settings;
	struct port_plan plan = {
		.interface = settings->polling.interface,
		.vdev = settings->vdev,
		.queue_count = (uint16_t)settings->eal.workers.count,
		.mbuf_count = (unsigned)settings->polling.packet_buffers,
		.addresses = &daemon->service.addresses,
		.first_udp_port = (uint16_t)settings->udp_port,
		.last_udp_port = (uint16_t)settings->udp_port,
	};
	int status = eal_start(&settings->eal, error);
	if (status == 0)
		status = port_open(&daemon->port, &plan, error);
	memcpy(&daemon->service.mac, &daemon->port.mac, sizeof(daemon->service.mac));
	return status;
}

// Finds any fault in the store before the interface is touched, and lets go again: the control
// plane reuses no memory while a data plane holds the store and serves no grace periods.
static int try_store(struct daemon *daemon, struct error *error) {
	int status = attach(daemon, error);
	if (status == 0)
		store_close(&daemon->store);
	return status;
}

static int run(struct daemon *daemon, struct error *error) {
	int status = dataplane_settings_resolve(&daemon->settings, &daemon->service, error);
	if (status == 0)
		status = try_store(daemon, error);
	if (status == 0)
		status = open_port(daemon, error);
	if (status < 0)
		return status;
	status =
		crew_init(&daemon->crew, &daemon->settings, &daemon->service, &daemon->port, error);
	if (status == 0)
		status = attach(daemon, error);
	if (status == 0)
		status = privileges_drop(&daemon->store, error);
	if (status == 0)
		status = serve(daemon, error);
	port_close(&daemon->port);
	return status;
}

int main(int argc, char **argv) {
	// DPDK's threads outlive main().
	static struct daemon daemon;
	struct error error;
	if (dataplane_settings_parse(&daemon.settings, argc, argv, &error) < 0) {
		log_error("%s", error.text);
		return EXIT_USAGE;
	}
	// Blocked before there are other threads, so that only await_tick() takes them.
	sigemptyset(&daemon.stop_signals);
	sigaddset(&daemon.stop_signals, SIGINT);
	sigaddset(&daemon.stop_signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &daemon.stop_signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	if (run(&daemon, &error) == -EINTR)
		return EXIT_SUCCESS;
	log_error("%s", error.text);
	return EXIT_FAILURE;
}
