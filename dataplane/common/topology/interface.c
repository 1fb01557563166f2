// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/topology/interface.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

// Leaves the request as it is if the kernel has no answer. False if it could not even be asked.
static bool ask(const char *name, unsigned long question, struct ifreq *request) {
	snprintf(request->ifr_name, IFNAMSIZ, "%s", name);
	int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (control < 0)
		return false;
	ioctl(control, question, request);
	close(control);
	return true;
}

// A driver that knows nothing of channels has one queue, and leaves the counts at 0.
static struct ethtool_channels channels_of(const char *name) {
	struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
	ask(name, SIOCETHTOOL, &(struct ifreq){.ifr_data = (char *)&channels});
	return channels;
}

static unsigned queue_count_of(const struct ethtool_channels *channels) {
	return MAX(channels->combined_count + channels->rx_count, 1);
}

struct interface_state interface_read(const char *name) {
	struct ifreq mtu = {0};
	struct ifreq mac = {0};
	ask(name, SIOCGIFMTU, &mtu);
	ask(name, SIOCGIFHWADDR, &mac);
	struct ethtool_channels channels = channels_of(name);
	struct interface_state state = {.mtu_bytes = (uint32_t)mtu.ifr_mtu,
					.queue_count = queue_count_of(&channels),
					.has_combined_queues = channels.combined_count > 0};
	memcpy(&state.mac, mac.ifr_hwaddr.sa_data, sizeof(state.mac));
	// The index is read last, so that an interface which is deleted meanwhile shows as gone,
	// and not as having changed its MAC.
	state.index = if_nametoindex(name);
	return state;
}

bool interface_is_running(const char *name) {
	struct ifreq request = {0};
	ask(name, SIOCGIFFLAGS, &request);
	return request.ifr_flags & IFF_RUNNING;
}

uint32_t interface_speed_mbps(const char *name) {
	struct ethtool_cmd link = {.cmd = ETHTOOL_GSET};
	ask(name, SIOCETHTOOL, &(struct ifreq){.ifr_data = (char *)&link});
	return ethtool_cmd_speed(&link) != (uint32_t)SPEED_UNKNOWN ? ethtool_cmd_speed(&link) : 0;
}

static int check_link(const char *name, struct error *error) {
	if (strlen(name) >= IFNAMSIZ || if_nametoindex(name) == 0)
		return error_set(error, -ENODEV,
				 "there is no interface '%s'; see: ip -brief address", name);
	struct ifreq mac = {0};
	struct ifreq state = {0};
	if (!ask(name, SIOCGIFHWADDR, &mac) || !ask(name, SIOCGIFFLAGS, &state))
		return error_set(error, -errno, "cannot examine %s: %m", name);
	if (mac.ifr_hwaddr.sa_family != ARPHRD_ETHER)
		return error_set(
			error, -ENOTSUP,
			"%s is not an Ethernet interface; name one, or try memlane up --sandbox",
			name);
	if (state.ifr_flags & (IFF_MASTER | IFF_SLAVE))
		return error_set(error, -ENOTSUP,
				 "%s is %s bond, which AF_XDP cannot serve; name an interface "
				 "outside it, or run memlane-control alone",
				 name, state.ifr_flags & IFF_MASTER ? "a" : "part of a");
	if (!(state.ifr_flags & IFF_UP))
		return error_set(error, -ENETDOWN, "%s is down; run: ip link set %s up", name,
				 name);
	return 0;
}

static int check_queues(const char *name, unsigned queue_count, struct error *error) {
	struct ethtool_channels channels = channels_of(name);
	unsigned present = queue_count_of(&channels);
	if (present == queue_count)
		return 0;
	unsigned most =
		MAX(channels.combined_count > 0 ? channels.max_combined : channels.max_rx, 1);
	if (queue_count > most)
		return error_set(
			error, -ERANGE,
			"%s takes %u queue%s at most, and the cores or --queues ask for %u; "
			"ask for fewer",
			name, most, most == 1 ? "" : "s", queue_count);
	char wanted[32];
	if (channels.combined_count > 0)
		snprintf(wanted, sizeof(wanted), "combined %u", queue_count);
	else
		snprintf(wanted, sizeof(wanted), "rx %u tx %u", queue_count, queue_count);
	return error_set(error, -EINVAL,
			 "%s has %u queue%s, and the cores or --queues ask for %u; "
			 "run: ethtool -L %s %s",
			 name, present, present == 1 ? "" : "s", queue_count, name, wanted);
}

int interface_check(const char *name, unsigned queue_count, struct network_list *addresses,
		    struct error *error) {
	int status = check_link(name, error);
	if (status == 0)
		status = check_queues(name, queue_count, error);
	if (status < 0 || addresses == NULL)
		return status;
	status = network_list_add_interface(addresses, name, error);
	if (status == 0 && addresses->count == 0)
		return error_set(error, -EADDRNOTAVAIL,
				 "%s has no address; run: ip address add ADDRESS/BITS dev %s", name,
				 name);
	return status;
}

int interface_check_af_xdp(struct error *error) {
	int probe = socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0);
	if (probe < 0)
		return error_set(error, -errno, "cannot open an AF_XDP socket: %m; %s",
				 errno == EAFNOSUPPORT
					 ? "boot a kernel with CONFIG_XDP_SOCKETS"
					 : "run as root, or run memlane-control alone");
	close(probe);
	return 0;
}
