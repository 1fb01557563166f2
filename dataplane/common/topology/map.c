// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/topology/map.h"

#include "common/base/log.h"
#include "common/base/span.h"

#include <errno.h>
#include <limits.h>

#define UNPLACED UINT_MAX
// More than any count of queues.
#define DECISIVE (PORT_LIMIT * PORT_QUEUE_LIMIT + 1)

struct placer {
	struct queue_map *map;
	const struct host *host;
	struct cpu_list cores;
	unsigned loads[CPU_LIST_LIMIT]; // the queues at each position of `cores`
	bool counts_given;
};

static int check_cpu(const struct host *host, uint64_t cpu, struct error *error) {
	if (cpu < host->cpu_limit && host->cpus[cpu].present)
		return 0;
	return error_set(error, -EINVAL,
			 "this host lacks CPU %ju, or has it offline; it has 0 to %u",
			 (uintmax_t)cpu, host->cpu_limit - 1);
}

static bool is_remote(const struct host *host, const struct port_map *port, unsigned cpu) {
	return nodes_differ(port->node, host->cpus[cpu].node);
}

// Each core brings a queue to the port that has the fewest, among those of its own node if any are.
static void share_out_cores(struct placer *placer) {
	struct queue_map *map = placer->map;
	for (size_t i = 0; i < placer->cores.count; i++) {
		struct port_map *best = map->ports;
		unsigned least = UINT_MAX;
		for (struct port_map *port = map->ports; port < map->ports + map->port_count;
		     port++) {
			unsigned cost =
				port->queue_count +
				DECISIVE * is_remote(placer->host, port, placer->cores.cpus[i]);
			best = cost < least ? port : best;
			least = MIN(cost, least);
		}
		best->queue_count++;
	}
}

static bool take_number(struct span *rest, char end, uint64_t *number) {
	const char *place = memchr(rest->data, end, rest->length);
	if (place == NULL)
		return false;
	struct span digits = {rest->data, (size_t)(place - rest->data)};
	*rest = span_skip(*rest, digits.length + 1);
	return span_to_unsigned(digits, number);
}

static int pin(struct placer *placer, struct span word, struct error *error) {
	struct span rest = word;
	uint64_t position;
	uint64_t queue;
	uint64_t cpu;
	if (!take_number(&rest, ':', &position) || !take_number(&rest, '@', &queue) ||
	    !span_to_unsigned(rest, &cpu))
		return error_set(error, -EINVAL, "'%.*s' is not PORT:QUEUE@CPU, such as 0:1@4",
				 SPAN_FORMAT(word));
	if (position >= placer->map->port_count)
		return error_set(error, -EINVAL, "'%.*s' names an absent port; they are 0 to %zu",
				 SPAN_FORMAT(word), placer->map->port_count - 1);
	struct port_map *port = &placer->map->ports[position];
	unsigned queue_limit = placer->counts_given ? port->queue_count : PORT_QUEUE_LIMIT;
	if (queue >= queue_limit)
		return error_set(error, -EINVAL, "'%.*s' names an absent queue; they are 0 to %u",
				 SPAN_FORMAT(word), queue_limit - 1);
	if (port->cpus[queue] != UNPLACED)
		return error_set(error, -EINVAL,
				 "'%.*s' would have a queue polled twice, since CPU %u has it; "
				 "name each queue once",
				 SPAN_FORMAT(word), port->cpus[queue]);
	port->cpus[queue] = (unsigned)cpu;
	port->queue_count = MAX(port->queue_count, (uint16_t)(queue + 1));
	for (size_t i = 0; i < placer->cores.count; i++)
		placer->loads[i] += placer->cores.cpus[i] == cpu;
	return check_cpu(placer->host, cpu, error);
}

static int pin_all(struct placer *placer, const char *text, struct error *error) {
	int status = 0;
	for (text += strspn(text, ", "); *text != '\0' && status == 0; text += strspn(text, ", ")) {
		struct span word = {text, strcspn(text, ", ")};
		status = pin(placer, word, error);
		text += word.length;
	}
	return status;
}

// Where the count of queues follows from the cores, each core gets one. Where it is given, a near
// core takes another queue before a far one takes its first.
static unsigned choose_cpu(struct placer *placer, const struct port_map *port) {
	size_t best = 0;
	unsigned least = UINT_MAX;
	for (size_t i = 0; i < placer->cores.count; i++) {
		unsigned remote = is_remote(placer->host, port, placer->cores.cpus[i]);
		unsigned cost = placer->counts_given ? DECISIVE * remote + placer->loads[i]
						     : DECISIVE * placer->loads[i] + remote;
		best = cost < least ? i : best;
		least = MIN(cost, least);
	}
	placer->loads[best]++;
	return placer->cores.cpus[best];
}

static int place_the_rest(struct placer *placer, struct error *error) {
	for (unsigned queue = 0; queue < PORT_QUEUE_LIMIT; queue++) {
		for (size_t i = 0; i < placer->map->port_count; i++) {
			struct port_map *port = &placer->map->ports[i];
			port->queue_count = MAX(port->queue_count, 1);
			if (queue >= port->queue_count || port->cpus[queue] != UNPLACED)
				continue;
			if (placer->cores.count == 0)
				return error_set(error, -EINVAL,
						 "no CPU polls queue %zu:%u; add %zu:%u@CPU to "
						 "--map, or give --cores",
						 i, queue, i, queue);
			port->cpus[queue] = choose_cpu(placer, port);
		}
	}
	return 0;
}

static unsigned count_queues_on(const struct queue_map *map, unsigned cpu) {
	unsigned count = 0;
	for (size_t i = 0; i < map->port_count; i++)
		for (unsigned queue = 0; queue < map->ports[i].queue_count; queue++)
			count += map->ports[i].cpus[queue] == cpu;
	return count;
}

static int list_lcores(struct queue_map *map, const struct host *host, struct error *error) {
	map->lcores.count = 0;
	for (unsigned cpu = 0; cpu < host->cpu_limit; cpu++) {
		unsigned count = count_queues_on(map, cpu);
		if (count > LANE_QUEUE_LIMIT)
			return error_set(error, -E2BIG,
					 "CPU %u would poll %u queues; give it %d at most", cpu,
					 count, LANE_QUEUE_LIMIT);
		if (count > 0 && map->lcores.count == CPU_LIST_LIMIT)
			return error_set(error, -E2BIG, "name %d CPUs at most", CPU_LIST_LIMIT);
		if (count > 0)
			map->lcores.cpus[map->lcores.count++] = cpu;
	}
	return 0;
}

int queue_map_place(struct queue_map *map, const struct polling_settings *settings,
		    const struct config *config, const struct host *host, struct error *error) {
	struct placer placer = {map, host, .counts_given = settings->queue_count != 0};
	for (size_t i = 0; i < map->port_count; i++) {
		map->ports[i].queue_count = (uint16_t)settings->queue_count;
		memset(map->ports[i].cpus, 0xff, sizeof(map->ports[i].cpus));
	}
	int status = settings->cores ? cpu_list_read(&placer.cores, settings->cores, error) : 0;
	for (size_t i = 0; i < placer.cores.count && status == 0; i++)
		status = check_cpu(host, placer.cores.cpus[i], error);
	if (status < 0)
		return config_blame_value(config, settings->cores, error);
	if (!placer.counts_given)
		share_out_cores(&placer);
	for (size_t i = 0; i < settings->map.count; i++)
		if (pin_all(&placer, settings->map.values[i], error) < 0)
			return config_blame_value(config, settings->map.values[i], error);
	status = place_the_rest(&placer, error);
	return status < 0 ? status : list_lcores(map, host, error);
}

int queue_map_resize(struct queue_map *map, size_t position, unsigned queue_count,
		     const struct host *host, struct error *error) {
	struct port_map *port = &map->ports[position];
	if (queue_count > PORT_QUEUE_LIMIT)
		return error_set(error, -E2BIG, "a port may have %d queues at most, not %u",
				 PORT_QUEUE_LIMIT, queue_count);
	for (unsigned queue = port->queue_count; queue < queue_count; queue++)
		port->cpus[queue] = port->cpus[queue - port->queue_count];
	port->queue_count = (uint16_t)queue_count;
	return list_lcores(map, host, error);
}

void queue_map_warn(const struct queue_map *map, const struct host *host) {
	for (size_t i = 0; i < map->port_count; i++) {
		const struct port_map *port = &map->ports[i];
		for (unsigned queue = 0; queue < port->queue_count; queue++)
			if (is_remote(host, port, port->cpus[queue]))
				log_warning("queue %zu:%u is on node %d, but its CPU %u is on node "
					    "%d; every packet will cross",
					    i, queue, port->node, port->cpus[queue],
					    host->cpus[port->cpus[queue]].node);
	}
	const unsigned *cpus = map->lcores.cpus;
	for (size_t later = 1; later < map->lcores.count; later++)
		for (size_t earlier = 0; earlier < later; earlier++)
			if (host->cpus[cpus[earlier]].core == host->cpus[cpus[later]].core)
				log_warning("CPUs %u and %u share a physical core, and will slow "
					    "each other",
					    cpus[earlier], cpus[later]);
}
