// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/xdp.h"

#include <errno.h>
#include <net/if.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#define PROGRAM_NAME "memlane_steer"
#define MAP_LIMIT 4

// The compiled steer.bpf.c travels inside the executable.
static const unsigned char steer_image[] = {
#include "steer_image.h"
};
static const unsigned char multi_buffer_image[] = {
#include "steer_multi_buffer_image.h"
};

struct program {
	int descriptor;
	struct bpf_prog_info info;
	__u32 map_ids[MAP_LIMIT];
};

// -ENOENT if the interface has no program.
static int program_open(struct program *program, int interface_index) {
	*program = (struct program){
		.info = {.nr_map_ids = MAP_LIMIT, .map_ids = (uintptr_t)program->map_ids}};
	__u32 id = 0;
	int status = bpf_xdp_query_id(interface_index, 0, &id);
	if (status < 0 || id == 0)
		return status < 0 ? status : -ENOENT;
	program->descriptor = bpf_prog_get_fd_by_id(id);
	if (program->descriptor < 0)
		return program->descriptor;
	__u32 length = sizeof(program->info);
	status = bpf_obj_get_info_by_fd(program->descriptor, &program->info, &length);
	if (status < 0)
		close(program->descriptor);
	return status;
}

int xdp_clear(const char *interface, struct error *error) {
	int index = (int)if_nametoindex(interface);
	struct program program;
	libbpf_set_print(NULL);
	int status = program_open(&program, index);
	if (status == -ENOENT)
		return 0;
	if (status < 0)
		return error_set(error, status, "cannot examine XDP on %s: %s; run as root",
				 interface, strerror(-status));
	close(program.descriptor);
	if (strcmp(program.info.name, PROGRAM_NAME) != 0)
		return error_set(error, -EEXIST,
				 "%s already runs the XDP program '%s'; remove it with: "
				 "ip link set %s xdp off",
				 interface, program.info.name, interface);
	status = bpf_xdp_detach(index, 0, NULL);
	if (status < 0)
		return error_set(error, status, "another memlane is using %s (%s); stop it first",
				 interface, strerror(-status));
	return 0;
}

bool xdp_is_present(const char *interface) {
	__u32 id = 0;
	return bpf_xdp_query_id((int)if_nametoindex(interface), 0, &id) == 0 && id != 0;
}

int xdp_open_image(struct error *error) {
	// This helper came with programs for frames of several buffers.
	bool multi_buffer =
		libbpf_probe_bpf_helper(BPF_PROG_TYPE_XDP, BPF_FUNC_xdp_get_buff_len, NULL) > 0;
	size_t length = multi_buffer ? sizeof(multi_buffer_image) : sizeof(steer_image);
	int image = memfd_create(PROGRAM_NAME, MFD_CLOEXEC);
	if (image >= 0 && write(image, multi_buffer ? multi_buffer_image : steer_image, length) ==
				  (ssize_t)length)
		return image;
	int status = error_set(error, -errno, "cannot unpack the XDP program: %m");
	if (image >= 0)
		close(image);
	return status;
}

static int open_map(const struct program *program, enum bpf_map_type type) {
	for (__u32 i = 0; i < MIN(program->info.nr_map_ids, MAP_LIMIT); i++) {
		struct bpf_map_info info = {0};
		__u32 length = sizeof(info);
		int map = bpf_map_get_fd_by_id(program->map_ids[i]);
		if (map < 0 ||
		    (bpf_obj_get_info_by_fd(map, &info, &length) == 0 && info.type == type))
			return map;
		close(map);
	}
	return -ENOENT;
}

static int refuse_set_up(const struct xdp_plan *plan, int status, struct error *error) {
	return error_set(error, status, "cannot set up the XDP program on %s: %s", plan->interface,
			 strerror(-status));
}

int xdp_set_aside(struct xdp_plan *plan, struct error *error) {
	int index = (int)if_nametoindex(plan->interface);
	struct program program;
	int status = program_open(&program, index);
	if (status < 0)
		return refuse_set_up(plan, status, error);
	int map = open_map(&program, BPF_MAP_TYPE_XSKMAP);
	close(program.descriptor);
	if (map < 0)
		return refuse_set_up(plan, map, error);
	plan->socket_maps[plan->socket_map_count++] = map;
	status = bpf_xdp_detach(index, 0, NULL);
	return status < 0 ? refuse_set_up(plan, status, error) : 0;
}

int xdp_steer(const struct xdp_hold *hold, const struct network_list *before,
	      const struct network_list *after) {
	for (size_t i = 0; i < before->count; i++)
		if (!network_list_has_address(after, &before->networks[i].address))
			bpf_map_delete_elem(hold->address_map, &before->networks[i].address);
	int status = 0;
	for (size_t i = 0; i < after->count && status == 0; i++)
		if (!network_list_has_address(before, &after->networks[i].address))
			status = bpf_map_update_elem(hold->address_map, &after->networks[i].address,
						     &hold->ports, BPF_ANY);
	return status;
}

static int fill_borrowed_maps(const struct program *program, const struct xdp_plan *plan) {
	int map = open_map(program, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	if (map < 0)
		return map;
	int status = 0;
	for (uint32_t queue = 0; queue < plan->socket_map_count && status == 0; queue++)
		status = bpf_map_update_elem(map, &queue, &plan->socket_maps[queue], BPF_ANY);
	close(map);
	return status;
}

// The driver's way of attaching outlasts the process, and takes privileges to undo. A link does
// not.
static int attach_as_link(const struct program *program, int interface_index) {
	int status = bpf_xdp_detach(interface_index, 0, NULL);
	return status < 0 ? status
			  : bpf_link_create(program->descriptor, interface_index, BPF_XDP, NULL);
}

int xdp_adopt(const struct xdp_plan *plan, struct xdp_hold *hold, struct error *error) {
	int index = (int)if_nametoindex(plan->interface);
	struct program program;
	int status = program_open(&program, index);
	if (status < 0)
		return refuse_set_up(plan, status, error);
	hold->ports = plan->ports;
	hold->address_map = open_map(&program, BPF_MAP_TYPE_HASH);
	status = hold->address_map < 0
			 ? hold->address_map
			 : xdp_steer(hold, &(struct network_list){0}, plan->addresses);
	if (status == 0)
		status = fill_borrowed_maps(&program, plan);
	if (status == 0)
		status = hold->link = attach_as_link(&program, index);
	close(program.descriptor);
	return status < 0 ? refuse_set_up(plan, status, error) : 0;
}

bool xdp_is_detached(const struct xdp_hold *hold) {
	struct bpf_link_info info = {0};
	__u32 length = sizeof(info);
	return bpf_obj_get_info_by_fd(hold->link, &info, &length) == 0 && info.xdp.ifindex == 0;
}
