// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-dataplane. The main thread sets up, and then watches the store, the network and the
// lcores.

#include "capture.h"
#include "common/config/last_good.h"
#include "netwatch.h"
#include "port_stats.h"
#include "privileges.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#define TICK_MS 50
#define EXIT_USAGE 2

struct daemon {
	struct crew crew;
	struct dataplane_settings settings; // as they were at the start
	struct dataplane_settings reloaded; // empty before the first reload
	const struct dataplane_settings *latest; // of one of the two
	struct host host;
	struct harbor harbor;
	struct lookout lookout;
	struct netwatch netwatch;
	struct capture capture;
	struct store store;
	const char *store_path;
	uid_t owner_id; // of the --user, or root
	int config_copy; // for last_good_started(); -1 after that
	struct error awaited; // what was last wrong with an interface that is waited for
	struct interface_state refused; // an interface as it was when it refused XDP
	sigset_t signals;
	int argc;
	char **argv;
};

// The ports stay as they were opened.
static struct udp_service *load_again(struct daemon *daemon, struct dataplane_settings *fresh,
				      struct error *error) {
	struct layout layout;
	if (dataplane_settings_load(fresh, daemon->argc, daemon->argv, error) < 0 ||
	    layout_resolve(&layout, &fresh->polling, &fresh->shared.config, &daemon->host, error) <
		    0)
		return NULL;
	fresh->first_udp_port = daemon->settings.first_udp_port;
	fresh->last_udp_port = daemon->settings.last_udp_port;
	return services_create(&daemon->harbor, fresh, NULL, error);
}

static void reload(struct daemon *daemon) {
	struct dataplane_settings fresh;
	struct error error;
	struct udp_service *services = load_again(daemon, &fresh, &error);
	if (services == NULL) {
		log_error("%s; the old settings stay in force", error.text);
		control_settings_free(&fresh.shared);
		return;
	}
	crew_set_services(&daemon->crew, services);
	dataplane_settings_report_changes(&daemon->settings, &fresh);
	control_settings_free(&daemon->reloaded.shared);
	daemon->reloaded = fresh;
	last_good_reloaded(fresh.shared.config_path);
	daemon->latest = &daemon->reloaded;
	log_info("the data plane has reloaded its settings");
}

// Sleeps for a tick, or until the network changes. -EINTR: the process has been told to stop.
static int await_tick(struct daemon *daemon) {
	struct timespec tick = {.tv_nsec = TICK_MS * 1000000L};
	int number = sigtimedwait(&daemon->signals, NULL, &tick);
	if (number == SIGHUP)
		reload(daemon);
	if (number == SIGUSR1)
		capture_start(&daemon->capture, &daemon->harbor, &daemon->latest->polling);
	capture_tick(&daemon->capture, &daemon->harbor);
	return number == SIGINT || number == SIGTERM ? -EINTR : 0;
}

static int check_lanes(struct daemon *daemon, struct error *error) {
	uint32_t lane_count = daemon->store.geometry.lane_count;
	size_t core_count = daemon->harbor.layout.map.lcores.count;
	if (core_count <= lane_count)
		return 0;
	return error_set(error, -E2BIG,
			 "a store of this size has lanes for %u lcores, and --cores names %zu; "
			 "name fewer, or give the control plane a larger -m",
			 lane_count, core_count);
}

// This process is about to become the store's owner, with its ports open.
static int accept_store(struct daemon *daemon, struct error *error) {
	int status = store_check_owner(&daemon->store, daemon->store_path, daemon->owner_id, error);
	if (status == 0)
		status = check_lanes(daemon, error);
	if (status < 0)
		store_close(&daemon->store);
	return status;
}

static int attach(struct daemon *daemon, struct error *error) {
	for (unsigned ticks = 0;; ticks++) {
		int status = store_attach(&daemon->store, daemon->store_path, error);
		if (status != -ENOENT && status != -EAGAIN)
			return status < 0 ? status : accept_store(daemon, error);
		if (ticks == 1000 / TICK_MS)
			log_info("waiting for a control plane to make %s ready",
				 daemon->store_path);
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
		stat(daemon->store_path, &named) == 0 &&
		(held.st_dev != named.st_dev || held.st_ino != named.st_ino));
}

static bool report_silence(const struct daemon *daemon, bool was_silent) {
	uint64_t silence_ms = store_silence_ms(&daemon->store, store_now_ms(&daemon->store));
	bool silent = silence_ms > daemon->crew.services->silence_limit_ms;
	if (silent && !was_silent)
		log_warning("the control plane has been silent for %.1f s; not answering until it "
			    "is back",
			    (double)silence_ms / 1000);
	if (was_silent && !silent)
		log_info("the control plane is back; answering again");
	return silent;
}

// The first call makes the first services.
static int follow_network(struct daemon *daemon, struct error *error) {
	int status = netwatch_tick(&daemon->netwatch, &daemon->settings.shared, error);
	if (status <= 0)
		return status;
	const struct udp_service *last = daemon->crew.services;
	struct udp_service *services = services_create(
		&daemon->harbor, daemon->latest, last != NULL ? last->acl.throttle : NULL, error);
	if (services == NULL)
		return -ENOMEM;
	crew_set_services(&daemon->crew, services);
	return 0;
}

// Returns 0 once the store has been superseded or abandoned.
static int watch(struct daemon *daemon, struct error *error) {
	for (bool silent = false; !store_is_superseded(daemon);) {
		if (store_is_abandoned(&daemon->store)) {
			log_warning("the control plane has gone, and clients are losing deletes; "
				    "letting go of the store");
			return 0;
		}
		int status = follow_network(daemon, error);
		if (status < 0)
			return status;
		silent = report_silence(daemon, silent);
		lookout_tick(&daemon->lookout, &daemon->store, silent);
		if (crew_has_advanced(&daemon->crew))
			sd_notify(0, "WATCHDOG=1");
		if (await_tick(daemon) < 0)
			return -EINTR;
	}
	log_info("the control plane has replaced the store; letting go of the old one");
	return 0;
}

static void announce(const struct daemon *daemon) {
	const struct layout *layout = &daemon->harbor.layout;
	const struct network_list *addresses = &layout->ports[0].addresses;
	layout_print(layout, stderr);
	log_info("serving UDP port %u at %s%s", daemon->settings.first_udp_port,
		 address_format(&addresses->networks[0].address).text,
		 addresses->count > 1 || layout->map.port_count > 1 ? " and other addresses" : "");
	sd_notify(0, "READY=1");
}

// Serves the attached store, and then each of its successors.
static int serve(struct daemon *daemon, struct error *error) {
	int status = 0;
	while (status == 0) {
		lookout_start(&daemon->lookout, &daemon->store, &daemon->host);
		status = crew_start(&daemon->crew, &daemon->store, error);
		if (status == 0) {
			last_good_started(daemon->config_copy);
			daemon->config_copy = -1;
			announce(daemon);
			status = watch(daemon, error);
			crew_stop(&daemon->crew);
		}
		if (status == -ENODEV)
			lookout_publish_closed(&daemon->harbor.layout, &daemon->store,
					       PORT_STATE_LOST, 0);
		store_close(&daemon->store);
		if (status == 0)
			status = attach(daemon, error);
	}
	return status;
}

static int open_ports(struct daemon *daemon, struct error *error) {
	const struct polling_settings *polling = &daemon->settings.polling;
	struct harbor *harbor = &daemon->harbor;
	int status = netwatch_open(&daemon->netwatch, harbor, polling, error);
	if (status == 0)
		status = harbor_open(harbor, &daemon->settings, error);
	if (status == 0)
		status = crew_init(&daemon->crew, polling, harbor, error);
	if (status == 0)
		status = follow_network(daemon, error);
	if (status < 0)
		return status;
	daemon->lookout.crew = &daemon->crew;
	daemon->lookout.harbor = harbor;
	for (size_t i = 0; i < harbor->open_count; i++)
		daemon->lookout.carries_writes |=
			harbor->layout.ports[i].has_exception && !polling->separate_tcp;
	return 0;
}

// Finds any fault in the store before the interface is touched, and lets go again: the control
// plane reuses no memory while a data plane holds the store and serves no grace periods.
static int try_store(struct daemon *daemon, struct error *error) {
	int status = attach(daemon, error);
	if (status == 0)
		store_close(&daemon->store);
	return status;
}

// A time in which no port can be opened.
struct standby {
	enum port_state state;
	bool (*is_over)(struct daemon *daemon);
	const char *notice; // for the supervisor, at each tick
};

// Returns 1 once the standby is over, and 0 if the store has been superseded.
static int watch_standby(struct daemon *daemon, const struct standby *standby) {
	while (!store_is_superseded(daemon)) {
		lookout_publish_closed(&daemon->harbor.layout, &daemon->store, standby->state,
				       daemon->refused.mtu_bytes);
		if (standby->is_over(daemon))
			return 1;
		sd_notify(0, standby->notice);
		if (await_tick(daemon) < 0)
			return -EINTR;
	}
	return 0;
}

// It holds the store meanwhile, so that the control plane's health check can give the reason.
static int stand_by(struct daemon *daemon, const struct standby *standby, struct error *error) {
	int status = 0;
	while (status == 0 && (status = attach(daemon, error)) == 0) {
		status = crew_start(&daemon->crew, &daemon->store, error);
		if (status == 0) {
			status = watch_standby(daemon, standby);
			crew_stop(&daemon->crew);
		}
		store_close(&daemon->store);
	}
	return MIN(status, 0);
}

static bool interface_is_back(struct daemon *daemon) {
	struct error fault;
	if (harbor_fit_interface(&daemon->harbor, &daemon->host, &fault) == 0)
		return true;
	if (strcmp(fault.text, daemon->awaited.text) != 0)
		log_warning("waiting for the interface: %s", fault.text);
	daemon->awaited = fault;
	return false;
}

// At a first start, a wrong interface is a mistake to report. But if a data plane has served the
// store on this one before, the network has changed under us, and we follow it.
static int await_interface(struct daemon *daemon, struct error *error) {
	static const struct standby standby = {PORT_STATE_LOST, interface_is_back, "WATCHDOG=1"};
	const struct layout *layout = &daemon->harbor.layout;
	if (layout->ports[0].kind != PORT_INTERFACE ||
	    store_attach(&daemon->store, daemon->store_path, error) < 0)
		return 0;
	bool is_restart = lookout_knows_interface(layout, &daemon->store);
	store_close(&daemon->store);
	return is_restart && !interface_is_back(daemon) ? stand_by(daemon, &standby, error) : 0;
}

static bool refusal_is_outdated(struct daemon *daemon) {
	struct interface_state now = interface_read(daemon->settings.polling.interface);
	return now.index != daemon->refused.index || now.mtu_bytes != daemon->refused.mtu_bytes;
}

// Ends with a failure in any case, for DPDK cannot try the port again in this process.
static int leave_udp_to_kernel(struct daemon *daemon, struct error *error) {
	// The service is as ready as it will be.
	static const struct standby standby = {PORT_STATE_MTU_REFUSED, refusal_is_outdated,
					       "READY=1\nWATCHDOG=1"};
	const char *interface = daemon->settings.polling.interface;
	daemon->refused = interface_read(interface);
	log_warning("leaving UDP to the control plane's slower socket: %s", error->text);
	int status = attach(daemon, error);
	if (status < 0)
		return status;
	status = privileges_drop(&daemon->store, error);
	store_close(&daemon->store);
	if (status == 0)
		status = stand_by(daemon, &standby, error);
	return status < 0 ? status
			  : error_set(error, -ENODEV,
				      "%s has changed; the data plane must start again", interface);
}

// Blocked before there are other threads, so that only await_tick() takes them.
static void hold_signals(struct daemon *daemon) {
	sigemptyset(&daemon->signals);
	sigaddset(&daemon->signals, SIGHUP);
	sigaddset(&daemon->signals, SIGUSR1);
	sigaddset(&daemon->signals, SIGINT);
	sigaddset(&daemon->signals, SIGTERM);
	sigaddset(&daemon->signals, SIGIO);
	sigprocmask(SIG_BLOCK, &daemon->signals, NULL);
	// A reload or a capture waits until there are ports.
	sigdelset(&daemon->signals, SIGHUP);
	sigdelset(&daemon->signals, SIGUSR1);
	signal(SIGPIPE, SIG_IGN);
}

static int run(struct daemon *daemon, struct error *error) {
	int status = privileges_find_user(daemon->settings.shared.user, &daemon->owner_id, error);
	if (status == 0)
		status = await_interface(daemon, error);
	if (status == 0)
		status = harbor_survey(&daemon->harbor, &daemon->settings, &daemon->host, error);
	if (status == 0)
		status = try_store(daemon, error);
	if (status == 0)
		status = open_ports(daemon, error);
	if (status == -EMSGSIZE && daemon->settings.polling.interface != NULL)
		return leave_udp_to_kernel(daemon, error);
	if (status == 0)
		status = attach(daemon, error);
	if (status == 0)
		status = privileges_drop(&daemon->store, error);
	sigaddset(&daemon->signals, SIGHUP);
	sigaddset(&daemon->signals, SIGUSR1);
	if (status == 0)
		status = serve(daemon, error);
	harbor_close(&daemon->harbor);
	return status;
}

// Returns 1 if there is nothing more to do.
static int configure(struct daemon *daemon, struct error *error) {
	const struct control_settings *shared = &daemon->settings.shared;
	struct layout *layout = &daemon->harbor.layout;
	int status = dataplane_settings_load(&daemon->settings, daemon->argc, daemon->argv, error);
	if (status == 0 && shared->print_version)
		return puts("memlane-dataplane " MEMLANE_VERSION) >= 0;
	if (status == 0)
		status = host_load(&daemon->host, NULL, error);
	if (status == 0)
		status = layout_resolve(layout, &daemon->settings.polling, &shared->config,
					&daemon->host, error);
	if (status < 0)
		return status;
	queue_map_warn(&layout->map, &daemon->host);
	if (shared->check_config)
		layout_print(layout, stdout);
	daemon->store_path = shared->cache.store_path;
	daemon->config_copy = last_good_copy(shared->config_path);
	return shared->check_config;
}

int main(int argc, char **argv) {
	// DPDK's threads outlive main().
	static struct daemon daemon;
	daemon.argc = argc;
	daemon.argv = argv;
	daemon.latest = &daemon.settings;
	hold_signals(&daemon);
	struct error error;
	int status = configure(&daemon, &error);
	if (status > 0 || (status == 0 && run(&daemon, &error) == -EINTR))
		return EXIT_SUCCESS;
	log_error("%s", error.text);
	// systemd restarts a unit after a failure, but not after a mistake in its settings.
	bool may_retry = last_good_try_next(daemon.settings.shared.config_path);
	return status < 0 && !may_retry ? EXIT_USAGE : EXIT_FAILURE;
}
