// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane fsck`: verifies a store as a starting control plane would, and prints what it finds.

#include "cli/commands.h"
#include "common/base/log.h"
#include "common/base/options.h"
#include "common/store/file.h"
#include "common/store/verify.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EXIT_DAMAGED 1

static const struct option_table fsck_options = {
	.command = "memlane fsck",
	.operands = "STORE",
	.summary = "Checks a store that no control plane is using, and changes nothing.\n"
		   "Exits 0 if it is sound, 1 if a control plane would not adopt it, and 2 if it\n"
		   "could not be checked.",
};

static const struct {
	bool is_damage;
	const char *help;
} findings[] = {
#define FINDING_ROW(name, is_damage, help) {is_damage, help},
	VERIFY_FINDINGS(FINDING_ROW)};

static int print_report(const struct store *store, const struct verify_report *report) {
	printf("format %u, %llu MB, %u buckets, %" PRIu64 " items of %" PRIu64 " bytes in all\n",
	       store->header->identity.format_version, store->geometry.size_bytes / MEBIBYTE,
	       index_bucket_count(store), report->items, report->item_bytes);
	for (size_t i = 0; i < ARRAY_LENGTH(findings); i++)
		if (report->findings[i] > 0)
			printf("%s: %" PRIu64 " %s\n",
			       findings[i].is_damage ? "damage" : "harmless", report->findings[i],
			       findings[i].help);
	bool damaged = verify_damage(report) > 0;
	puts(damaged ? "damaged; memlane-control --discard-store replaces it" : "sound");
	return damaged ? EXIT_DAMAGED : EXIT_SUCCESS;
}

static int check_store(const struct store *store, const char *path) {
	if (store->header->identity.retired == STORE_DISCARDED) {
		log_error("the store %s was being discarded; the next start replaces it", path);
		return EXIT_DAMAGED;
	}
	struct verification verification;
	struct error error;
	int status =
		verify_run(&verification, store, (unsigned)sysconf(_SC_NPROCESSORS_ONLN), &error);
	verify_free(&verification);
	if (status == 0)
		return print_report(store, &verification.report);
	log_error("%s: %s", path, error.text);
	return status == -EUCLEAN ? EXIT_DAMAGED : EXIT_USAGE;
}

int fsck_main(int argc, char **argv) {
	struct error error;
	struct store store;
	int operand = options_parse(&fsck_options, NULL, argc, argv, &error);
	int status = operand;
	if (status >= 0 && operand != argc - 1)
		status = error_set(&error, -EINVAL, "give one store; see memlane fsck --help");
	if (status >= 0)
		status = store_inspect(&store, argv[operand], &error);
	if (status < 0) {
		log_error("%s", error.text);
		return status == -EUCLEAN ? EXIT_DAMAGED : EXIT_USAGE;
	}
	status = check_store(&store, argv[operand]);
	store_close(&store);
	return status;
}
