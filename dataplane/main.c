// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-dataplane answers UDP gets from DPDK queues, out of memlane-control's store.
//
// This file is the main thread. run() opens the ports, drops its privileges and starts the workers
// (workers.c), which do all the serving. From then on the main thread wakes every 50 ms to follow
// the store, the network and the devices, to publish statistics and to tell its supervisor that all
// is well. Only it uses struct daemon, so there is no lock.

#include "common/config/last_good.h"
#include "common/store/file.h"
#include "common/topology/interface.h"
#include "port/capture.h"
#include "port/net_monitor.h"
#include "port/port_stats.h"
#include "privileges.h"
#include "remap.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <rte_timer.h>

#define TICK_MS 50

struct daemon {
	struct workers workers;
	struct settings settings; // as they were at the start
	struct settings reloaded; // empty before the first reload
	const struct settings *latest; // one of those two
	struct option_names pending; // the reloaded settings that wait for a restart
	struct ports ports;
	struct net_monitor monitor;
	struct store store;
	uid_t owner_id; // of the --user, or root
	int config_copy; // for last_good_started(); -1 after that
	struct error interface_fault; // as last logged, while the interface is waited for
	struct interface_state refused; // the interface as it was when it refused XDP
	sigset_t signals; // those that await_tick() takes
	int argc;
	char **argv;
};

static const char *store_path(const struct daemon *daemon) {
	return daemon->settings.control.cache.store_path;
}

static int apply_settings(struct daemon *daemon, const struct settings *fresh,
			  struct error *error) {
	struct port_map old = daemon->ports.map, map;
	int status = remap_plan(&map, &daemon->workers, fresh, error);
	if (status == 0)
		status = remap_apply(&daemon->workers, &map, error);
	if (status < 0)
		return status;
	status = workers_update_services(&daemon->workers, &fresh->control.udp,
					 fresh->dataplane.silence_limit_s, false, error);
	if (status < 0) {
		remap_apply(&daemon->workers, &old, &(struct error){0});
		return status;
	}
	workers_set_idle_sleep(&daemon->workers, &fresh->dataplane);
	port_map_print(&map, stderr);
	port_map_warn(&map, &daemon->ports.host);
	return 0;
}

static void reload(struct daemon *daemon) {
	struct settings fresh;
	struct error error;
	if (settings_load(&fresh, daemon->argc, daemon->argv, &error) < 0 ||
	    apply_settings(daemon, &fresh, &error) < 0) {
		log_error("%s; the old settings stay in force", error.text);
		control_settings_free(&fresh.control);
		return;
	}
	daemon->pending = settings_report_changes(&daemon->settings, &fresh);
	control_settings_free(&daemon->reloaded.control);
	daemon->reloaded = fresh;
	last_good_reloaded(fresh.control.config_path);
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
		capture_start(&daemon->ports, &daemon->latest->dataplane);
	capture_finish_if_due();
	return number == SIGINT || number == SIGTERM ? -EINTR : 0;
}

// This process is about to run as the store's owner with its ports open, so a store that a stranger
// has put there must be refused.
static int accept_store(struct daemon *daemon, struct error *error) {
	int status = store_check_owner(&daemon->store, store_path(daemon), daemon->owner_id, error);
	bool is_resizing = daemon->store.header->is_resizing;
	if (status == 0)
		status = remap_claim_lanes(&daemon->ports.map, &daemon->store, error);
	// A store that is growing gets its new lanes last.
	if (status == -E2BIG && is_resizing)
		status = -EAGAIN;
	if (status < 0)
		store_close(&daemon->store);
	return status;
}

// Waits for a store that is ready, and attaches to it.
static int attach(struct daemon *daemon, struct error *error) {
	for (unsigned ticks = 0;; ticks++) {
		int status = store_attach(&daemon->store, store_path(daemon), error);
		if (status == 0)
			status = accept_store(daemon, error);
		if (status != -ENOENT && status != -EAGAIN)
			return status;
		if (ticks == 1000 / TICK_MS)
			log_info("waiting for a control plane to make %s ready",
				 store_path(daemon));
		sd_notify(0, "WATCHDOG=1");
		if (await_tick(daemon) < 0)
			return -EINTR;
	}
}

// A control plane that replaces a store marks the old one as retired. But if the file was deleted
// it cannot, so we also check that the path still leads to our file. Under a limit on address
// space, a store that has grown must be mapped anew too.
static bool store_is_superseded(const struct daemon *daemon) {
	struct stat ours;
	struct stat named;
	return store_is_discarded(&daemon->store) ||
	       daemon->store.header->identity.size_bytes > daemon->store.reserved_bytes ||
	       (fstat(daemon->store.descriptor, &ours) == 0 &&
		stat(store_path(daemon), &named) == 0 &&
		(ours.st_dev != named.st_dev || ours.st_ino != named.st_ino));
}

// The workers stop answering by themselves when the heartbeat is too old. This only logs that, and
// returns whether it is so.
static bool report_silence(const struct daemon *daemon, bool was_silent) {
	uint64_t silence_ms = store_silence_ms(&daemon->store, store_now_ms(&daemon->store));
	bool silent = silence_ms > daemon->workers.services->silence_limit_ms;
	if (silent && !was_silent)
		log_warning("the control plane has been silent for %.1f s; not answering until it "
			    "is back",
			    (double)silence_ms / 1000);
	if (was_silent && !silent)
		log_info("the control plane is back; answering again");
	return silent;
}

// The first call gives the workers their first services.
static int follow_network(struct daemon *daemon, struct error *error) {
	int status = net_monitor_update(&daemon->monitor, &daemon->ports, &daemon->settings.control,
					error);
	if (status <= 0)
		return status;
	return workers_update_services(&daemon->workers, &daemon->latest->control.udp,
				       daemon->latest->dataplane.silence_limit_s, true, error);
}

// Takes the workers off each port whose device needs a reset, and puts them back once it works.
static int follow_devices(struct daemon *daemon, struct error *error) {
	rte_timer_manage();
	struct ports *ports = &daemon->ports;
	for (struct served_port *port = ports->list; port < ports->list + ports->open_count;
	     port++) {
		if (recovery_notice(&port->recovery, port->spec->name)) {
			port_stats_backdate_outage(port, &daemon->store);
			workers_assign(&daemon->workers);
		}
		int status = recovery_step(&port->recovery, &port->dpdk, &port->conf,
					   port->spec->name, error);
		if (status < 0)
			return status;
		if (status > 0) {
			port->groups = (struct multicast_groups){0};
			workers_assign(&daemon->workers);
		}
	}
	return 0;
}

static void publish_pending_keys(const struct daemon *daemon) {
	_Static_assert(sizeof(daemon->pending.text) == PENDING_KEYS_BYTES, "copied whole");
	memcpy(daemon->store.header->pending_keys, daemon->pending.text, PENDING_KEYS_BYTES);
}

// Returns 0 once the store has been superseded or abandoned.
static int main_loop(struct daemon *daemon, struct error *error) {
	for (bool silent = false; !store_is_superseded(daemon);) {
		if (store_is_abandoned(&daemon->store)) {
			log_warning("the control plane has gone, and clients are losing deletes; "
				    "letting go of the store");
			return 0;
		}
		int status = follow_devices(daemon, error);
		if (status == 0)
			status = follow_network(daemon, error);
		if (status < 0)
			return status;
		ports_steer(&daemon->ports, true);
		for (size_t i = 0; i < daemon->ports.open_count; i++)
			udp_acl_log_refusal(&daemon->workers.services[i].acl);
		silent = report_silence(daemon, silent);
		port_stats_update(&daemon->ports, &daemon->store, silent);
		publish_pending_keys(daemon);
		if (workers_have_advanced(&daemon->workers))
			sd_notify(0, "WATCHDOG=1");
		if (await_tick(daemon) < 0)
			return -EINTR;
	}
	log_info("the control plane has replaced the store; letting go of the old one");
	return 0;
}

static void announce(const struct daemon *daemon) {
	const struct port_map *map = &daemon->ports.map;
	const struct network_list *addresses = &map->ports[0].addresses;
	port_map_print(map, stderr);
	log_info("serving UDP port %u at %s%s", daemon->settings.first_udp_port,
		 address_format(&addresses->networks[0].address).text,
		 addresses->count > 1 || (map->port_count > 1 && !port_map_is_bond(map))
			 ? " and other addresses"
			 : "");
	sd_notify(0, "READY=1");
}

// Serves the attached store, and then each of its successors.
static int serve(struct daemon *daemon, struct error *error) {
	int status = 0;
	while (status == 0) {
		port_stats_start(&daemon->ports, &daemon->store);
		status = workers_start(&daemon->workers, &daemon->store, error);
		if (status == 0) {
			last_good_started(daemon->config_copy);
			daemon->config_copy = -1;
			ports_steer(&daemon->ports, true);
			announce(daemon);
			status = main_loop(daemon, error);
			ports_steer(&daemon->ports, false);
			workers_stop(&daemon->workers);
		}
		if (status == -ENODEV)
			port_stats_publish_closed(&daemon->ports.map, &daemon->store,
						  PORT_STATE_LOST, 0);
		store_close(&daemon->store);
		if (status == 0)
			status = attach(daemon, error);
	}
	return status;
}

static int open_ports(struct daemon *daemon, struct error *error) {
	int status = netlink_subscribe(&daemon->monitor.events, error);
	if (status == 0)
		status = ports_open(&daemon->ports, error);
	if (status < 0)
		return status;
	workers_init(&daemon->workers, &daemon->ports);
	return follow_network(daemon, error);
}

// Finds any fault in the store before the interface is touched. It detaches again, because opening
// the ports is slow, and a data plane with no grace thread keeps the store from reusing memory.
static int try_store(struct daemon *daemon, struct error *error) {
	int status = attach(daemon, error);
	if (status == 0)
		store_close(&daemon->store);
	return status;
}

// A reason why no port can be opened for now.
struct standby {
	enum port_state state;
	bool (*is_over)(struct daemon *daemon);
	const char *notification; // for sd_notify(), at each tick
};

// Returns 1 once the standby is over, and 0 if the store has been superseded.
static int watch_standby(struct daemon *daemon, const struct standby *standby) {
	while (!store_is_superseded(daemon)) {
		port_stats_publish_closed(&daemon->ports.map, &daemon->store, standby->state,
					  daemon->refused.mtu_bytes);
		if (standby->is_over(daemon))
			return 1;
		sd_notify(0, standby->notification);
		if (await_tick(daemon) < 0)
			return -EINTR;
	}
	return 0;
}

// Waits for the standby to end. It stays attached to the store meanwhile, with only the grace
// thread running, so that the control plane's health check can give the reason.
static int stand_by(struct daemon *daemon, const struct standby *standby, struct error *error) {
	int status = 0;
	while (status == 0 && (status = attach(daemon, error)) == 0) {
		status = workers_start(&daemon->workers, &daemon->store, error);
		if (status == 0) {
			status = watch_standby(daemon, standby);
			workers_stop(&daemon->workers);
		}
		store_close(&daemon->store);
	}
	return MIN(status, 0);
}

static int resolve_map(struct daemon *daemon, struct error *error) {
	return port_map_resolve(&daemon->ports.map, &daemon->settings.dataplane,
				&daemon->settings.control.config, &daemon->ports.host, error);
}

static bool interface_is_back(struct daemon *daemon) {
	struct error fault;
	if (interface_check(daemon->settings.dataplane.interface, 1, &(struct network_list){0},
			    &fault) == 0)
		return true;
	if (strcmp(fault.text, daemon->interface_fault.text) != 0)
		log_warning("waiting for the interface: %s", fault.text);
	daemon->interface_fault = fault;
	return false;
}

// At a first start, a wrong interface is a mistake to report. But if a data plane has served the
// store on this interface before, then the network has changed since, and we wait and adapt to it.
static int await_interface(struct daemon *daemon, struct error *error) {
	static const struct standby standby = {PORT_STATE_LOST, interface_is_back, "WATCHDOG=1"};
	const char *interface = daemon->settings.dataplane.interface;
	if (interface == NULL || store_attach(&daemon->store, store_path(daemon), error) < 0)
		return 0;
	daemon->ports.is_restart = port_stats_know_interface(interface, &daemon->store);
	store_close(&daemon->store);
	if (!daemon->ports.is_restart || interface_is_back(daemon))
		return 0;
	int status = stand_by(daemon, &standby, error);
	// A bond may have come back with other members.
	return status < 0 ? status : resolve_map(daemon, error);
}

// The interface of the port that could not be opened.
static const char *refusing_interface(const struct daemon *daemon) {
	return daemon->ports.map.ports[daemon->ports.open_count].name;
}

static bool refusal_is_outdated(struct daemon *daemon) {
	struct interface_state now = interface_read(refusing_interface(daemon));
	return now.index != daemon->refused.index || now.mtu_bytes != daemon->refused.mtu_bytes;
}

// Waits until an interface that has refused XDP at its MTU changes. It then fails, so that the
// supervisor starts a new process, since DPDK cannot try the port again in this one.
static int leave_udp_to_kernel(struct daemon *daemon, struct error *error) {
	// The control plane's socket answers UDP meanwhile, so the service counts as ready.
	static const struct standby standby = {PORT_STATE_MTU_REFUSED, refusal_is_outdated,
					       "READY=1\nWATCHDOG=1"};
	const char *interface = refusing_interface(daemon);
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

// Call it before there are other threads. They inherit the mask, so only await_tick() takes these.
static void block_signals(struct daemon *daemon) {
	sigemptyset(&daemon->signals);
	sigaddset(&daemon->signals, SIGHUP);
	sigaddset(&daemon->signals, SIGUSR1);
	sigaddset(&daemon->signals, SIGINT);
	sigaddset(&daemon->signals, SIGTERM);
	sigaddset(&daemon->signals, SIGIO);
	sigprocmask(SIG_BLOCK, &daemon->signals, NULL);
	// A reload or a capture needs open ports, so these two stay pending until run() has those.
	sigdelset(&daemon->signals, SIGHUP);
	sigdelset(&daemon->signals, SIGUSR1);
	signal(SIGPIPE, SIG_IGN);
}

static int run(struct daemon *daemon, struct error *error) {
	log_add_times();
	int status = privileges_find_user(daemon->settings.control.serving.user, &daemon->owner_id,
					  error);
	if (status == 0)
		status = await_interface(daemon, error);
	if (status == 0)
		status = ports_check(&daemon->ports, error);
	if (status == 0)
		status = try_store(daemon, error);
	if (status == 0)
		status = cpu_list_check_usable(&daemon->ports.map.lcores, error);
	if (status == 0)
		status = open_ports(daemon, error);
	if (status == -EMSGSIZE && daemon->settings.dataplane.interface != NULL)
		return leave_udp_to_kernel(daemon, error);
	if (status == 0)
		status = attach(daemon, error);
	if (status == 0)
		status = privileges_drop(&daemon->store, error);
	sigaddset(&daemon->signals, SIGHUP);
	sigaddset(&daemon->signals, SIGUSR1);
	if (status == 0)
		status = serve(daemon, error);
	ports_close(&daemon->ports);
	return status;
}

// Returns 1 if there is nothing more to do, as after --version.
static int configure(struct daemon *daemon, struct error *error) {
	const struct control_settings *control = &daemon->settings.control;
	struct ports *ports = &daemon->ports;
	int status = settings_load(&daemon->settings, daemon->argc, daemon->argv, error);
	if (status == 0 && control->print_version)
		return puts("memlane-dataplane " MEMLANE_VERSION) >= 0;
	ports->settings = &daemon->settings.dataplane;
	ports->first_udp_port = daemon->settings.first_udp_port;
	ports->last_udp_port = daemon->settings.last_udp_port;
	if (status == 0)
		status = host_load(&ports->host, NULL, error);
	if (status == 0)
		status = resolve_map(daemon, error);
	if (status == 0 && control->check_config)
		status = cpu_list_check_usable(&ports->map.lcores, error);
	if (status < 0)
		return status;
	port_map_warn(&ports->map, &ports->host);
	if (control->check_config)
		port_map_print(&ports->map, stdout);
	daemon->config_copy = last_good_copy(control->config_path);
	return control->check_config;
}

int main(int argc, char **argv) {
	// It is static because DPDK's threads outlive main().
	static struct daemon daemon;
	daemon.argc = argc;
	daemon.argv = argv;
	daemon.latest = &daemon.settings;
	block_signals(&daemon);
	struct error error;
	int status = configure(&daemon, &error);
	if (status > 0 || (status == 0 && run(&daemon, &error) == -EINTR))
		return EXIT_SUCCESS;
	log_error("%s", error.text);
	// systemd restarts a unit after a failure, but not after a mistake in its settings.
	bool may_retry = last_good_try_next(daemon.settings.control.config_path);
	return status < 0 && !may_retry ? EXIT_USAGE : EXIT_FAILURE;
}
