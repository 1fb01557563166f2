// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane pktgen`: stores a workload's keys, and writes the two files with which Pktgen-DPDK loads
// a server: a pcap of gets, and a Lua script that ends in pktgen_steps.lua.
//
// A NIC picks a flow's queue by RSS: the Toeplitz hash of its addresses and ports indexes a table
// of queues. The pcap's source ports are chosen so that successive packets reach successive queues.

#include "bench/scenario.h"
#include "common/topology/cpus.h"
#include "steps_script.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define QUEUE_PORT_LIMIT 256
// Enough for an IPv6 flow. A NIC with a longer key uses no more of it.
#define RSS_KEY_BYTES 40
// The key in Microsoft's specification of RSS, which many drivers start with.
#define RSS_USUAL_KEY \
	"6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa"
// The table is assumed to name the queues in rotation. Its size matters only if the number of
// queues is not a power of two.
#define RSS_TABLE_ENTRIES 128
// The only kind of pcap that Pktgen reads: Ethernet frames, with times in microseconds.
#define PCAP_MAGIC 0xa1b2c3d4
#define PCAP_LINK_ETHERNET 1
#define SECOND_US 1000000

struct pktgen {
	struct bench *bench;
	const char *name; // of the files, without their suffixes
	struct load *load;
	struct flow flow;
	uint64_t frame_bytes; // of all the packets written
	uint8_t rss_key[RSS_KEY_BYTES];
	unsigned port_count;
	uint16_t ports[CPU_LIST_LIMIT * QUEUE_PORT_LIMIT]; // in network order
};

struct pcap_file_header {
	uint32_t magic;
	uint16_t major, minor;
	uint32_t reserved[2], snapshot_bytes, link;
};

struct pcap_record_header {
	uint32_t seconds, microseconds, captured_bytes, original_bytes;
};

// Reads hexadecimal, with or without the colons that `ethtool -x` prints.
static int parse_rss_key(uint8_t *key, const char *text, struct error *error) {
	for (size_t i = 0; i < RSS_KEY_BYTES; i++, text += 2) {
		text += i > 0 && *text == ':';
		if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
			return error_set(error, -EINVAL,
					 "--rss-key takes %d or more bytes in hexadecimal, as "
					 "`ethtool -x` prints",
					 RSS_KEY_BYTES);
		key[i] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
	}
	return 0;
}

static void append_address(struct buffer *tuple, const struct in6_addr *address) {
	struct span whole = {(const char *)address, sizeof(*address)};
	buffer_append(
		tuple,
		span_skip(whole, address_is_ipv4(address) ? whole.length - sizeof(in_addr_t) : 0));
}

// Toeplitz: for each set bit of the input, XOR in the 32 bits of the key that start at that bit.
static uint32_t rss_hash(const uint8_t *key, const struct endpoint *source,
			 const struct endpoint *destination) {
	char storage[RSS_KEY_BYTES];
	struct buffer tuple = buffer_fixed(storage, sizeof(storage));
	append_address(&tuple, &source->address);
	append_address(&tuple, &destination->address);
	uint16_t ports[] = {source->port, destination->port};
	buffer_append(&tuple, (struct span){(const char *)ports, sizeof(ports)});
	uint32_t hash = 0, window;
	memcpy(&window, key, sizeof(window));
	window = ntohl(window);
	for (size_t bit = 0; bit < 8 * tuple.length; bit++) {
		if ((uint8_t)storage[bit / 8] >> (7 - bit % 8) & 1)
			hash ^= window;
		window = window << 1 | (key[sizeof(window) + bit / 8] >> (7 - bit % 8) & 1);
	}
	return hash;
}

// Picks source ports so that ports[i] reaches queue i % queue_count.
static int pick_ports(struct pktgen *pktgen, unsigned queue_count, struct error *error) {
	struct endpoint source = pktgen->flow.source;
	unsigned count = pktgen->port_count, picked = 0;
	unsigned next[RSS_TABLE_ENTRIES]; // for each queue, the next place in `ports` to fill
	for (unsigned queue = 0; queue < RSS_TABLE_ENTRIES; queue++)
		next[queue] = queue;
	for (unsigned port = ntohs(source.port); port <= UINT16_MAX && picked < count; port++) {
		source.port = htons((uint16_t)port);
		uint32_t hash = rss_hash(pktgen->rss_key, &source, &pktgen->flow.target);
		unsigned *place = &next[hash % RSS_TABLE_ENTRIES % queue_count];
		if (*place < count) {
			pktgen->ports[*place] = source.port;
			*place += queue_count;
			picked++;
		}
	}
	if (picked < count)
		return error_set(error, -ERANGE,
				 "no source ports reach all %u queues; check --rss-key",
				 queue_count);
	return 0;
}

static int plan_flow(struct pktgen *pktgen, struct error *error) {
	const struct bench_settings *settings = &pktgen->bench->settings;
	const char *key = settings->rss_key != NULL ? settings->rss_key : RSS_USUAL_KEY;
	pktgen->flow.port_count = 1; // write_pcap() sets each packet's port itself
	pktgen->port_count = (unsigned)(settings->queues * settings->ports);
	int status = bench_resolve_flow(&pktgen->flow, settings, error);
	if (status == 0)
		status = endpoint_parse_mac(&pktgen->flow.source, "--source-mac",
					    settings->source_mac, error);
	if (status == 0)
		status = parse_rss_key(pktgen->rss_key, key, error);
	return status < 0 ? status : pick_ports(pktgen, (unsigned)settings->queues, error);
}

static void write_pcap(struct pktgen *pktgen, FILE *file) {
	struct pcap_file_header header = {PCAP_MAGIC, 2, 4, {0}, UINT16_MAX, PCAP_LINK_ETHERNET};
	fwrite(&header, sizeof(header), 1, file);
	flow_prepare(&pktgen->flow, pktgen->load);
	for (uint64_t i = 0; i < pktgen->bench->settings.packets && !ferror(file); i++) {
		char frame[FLOW_FRAME_BYTES];
		size_t length;
		pktgen->flow.source.port = pktgen->ports[i % pktgen->port_count];
		flow_issue(&pktgen->flow, pktgen->load, (char *[]){frame}, &length, 1);
		struct pcap_record_header record = {(uint32_t)(i / SECOND_US), i % SECOND_US,
						    (uint32_t)length, (uint32_t)length};
		fwrite(&record, sizeof(record), 1, file);
		fwrite(frame, length, 1, file);
		pktgen->frame_bytes += length;
	}
}

// Declares a Lua string. `text` may hold any byte, so all but plain ASCII is escaped.
static void write_lua_text(FILE *file, const char *name, const char *text, const char *suffix) {
	fprintf(file, "local %s = \"", name);
	for (const unsigned char *next = (const unsigned char *)text; *next != '\0'; next++)
		if (*next >= ' ' && *next <= '~' && *next != '"' && *next != '\\')
			fputc(*next, file);
		else
			fprintf(file, "\\%03u", *next);
	fprintf(file, "%s\"\n", suffix);
}

static void write_script(struct pktgen *pktgen, FILE *file) {
	const struct bench_settings *settings = &pktgen->bench->settings;
	fputs("-- Written by `memlane pktgen`. Steps the rate of a pcap of gets, and records each "
	      "step.\n\n",
	      file);
	write_lua_text(file, "server", settings->server, "");
	write_lua_text(file, "results", pktgen->name, ".csv");
	fprintf(file, "local top_rate, steps, step_ms = %" PRIu64 ", %" PRIu64 ", %.0f\n",
		settings->rate, settings->steps, settings->seconds * 1000);
	fprintf(file, "local frame_bytes = %" PRIu64 "\n\n%s",
		pktgen->frame_bytes / settings->packets, STEPS_SCRIPT);
}

static int write_file(struct pktgen *pktgen, const char *suffix,
		      void (*write)(struct pktgen *, FILE *), struct error *error) {
	char path[PATH_MAX + 8];
	snprintf(path, sizeof(path), "%s.%s", pktgen->name, suffix);
	FILE *file = fopen(path, "we");
	if (file == NULL)
		return error_set(error, -errno, "cannot write %s: %s", path, strerror(errno));
	write(pktgen, file);
	bool failed = ferror(file);
	if (fclose(file) != 0 || failed)
		return error_set(error, -EIO, "cannot write %s: %s", path, strerror(errno));
	json_object_set_new(pktgen->bench->report, suffix, json_string(path));
	return 0;
}

static int run_pktgen(struct bench *bench, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	struct pktgen pktgen = {bench,
				.name = settings->operand != NULL ? settings->operand : "gets"};
	// The script passes the server to a shell, between single quotes.
	if (strchr(settings->server, '\'') != NULL)
		return error_set(error, -EINVAL, "--server takes HOST:PORT");
	if (settings->rate < settings->steps)
		return error_set(error, -EINVAL, "the first step would send nothing; raise --rate");
	int status = workload_resolve(bench, error);
	if (status == 0)
		status = plan_flow(&pktgen, error);
	if (status == 0)
		status = workload_preload(bench, error);
	if (status == 0)
		status = workload_create_load(bench, 0, &pktgen.load, error);
	if (status != 0)
		return status;
	status = write_file(&pktgen, "pcap", write_pcap, error);
	load_destroy(pktgen.load);
	if (status == 0)
		status = write_file(&pktgen, "lua", write_script, error);
	report_count(bench->report, "packets", settings->packets);
	report_count(bench->report, "source_ports", pktgen.port_count);
	report_count(bench->report, "keys_stored", bench->pipeline.counts.writes);
	return status;
}

// clang-format off
const struct scenario scenario_pktgen = {
	{"memlane pktgen", "[NAME]",
	 "Store a workload's keys, and write its gets to NAME.pcap and a Pktgen-DPDK script to\n"
	 "NAME.lua. NAME is `gets` by default. With that script Pktgen steps the rate, and writes\n"
	 "NAME.csv:\n"
	 "  pktgen EAL-ARGUMENTS -- -m 1.0 -s 0:NAME.pcap -f NAME.lua",
	 ROWS(COMMON_ROWS,
	      WORKLOAD_ROWS,
	      TARGET_ROWS,
	      {"source-mac", 0, OPTION_TEXT, SETTING(source_mac), "MAC",
	       .help = "the Ethernet address of Pktgen's port, which replies go to"},
	      {"queues", 'q', OPTION_NUMBER, SETTING(queues), "COUNT", "1", 1, CPU_LIST_LIMIT,
	       "how many queues the server polls"},
	      {"ports", 0, OPTION_NUMBER, SETTING(ports), "COUNT", "64", 1, QUEUE_PORT_LIMIT,
	       "source ports for each queue"},
	      {"rss-key", 0, OPTION_TEXT, SETTING(rss_key), "HEX",
	       .help = "the RSS key of the server's NIC, if it is not the usual 6d5a56da..."},
	      {"packets", 0, OPTION_NUMBER, SETTING(packets), "COUNT", "100000", 1, 100000000,
	       "gets in the pcap, which Pktgen repeats"},
	      {"rate", 'r', OPTION_NUMBER, SETTING(rate), "GETS", "10000000", 1, RATE_LIMIT,
	       "gets a second in the last step"},
	      {"steps", 0, OPTION_NUMBER, SETTING(steps), "COUNT", "10", 1, 100,
	       "even steps up to that rate"},
	      SECONDS_ROW("5", "how long each step sends"))},
	.run = run_pktgen,
};
// clang-format on
