// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The boundary with the application, which may have been built against an earlier or a later
// memlane.h. Structures cross it by copy, so that the rest of the library sees only its own layout.

#pragma once

#include "common/base/error.h"
#include "common/base/span.h"

#include <memlane.h>

// Copies a structure that starts with its size; NULL stands for all zeros. Fields that the caller
// does not know become zero. False if it has set one that we do not know, or has left out the size.
bool sized_import(void *ours, size_t our_size, const void *theirs);

// The same for a request, which it also checks. It fills in key_length.
bool request_import(struct memlane_request *ours, const struct memlane_request *theirs,
		    bool checks_key);

// Copies the text with control bytes escaped. `theirs` may be NULL.
void error_export(struct memlane_error *theirs, const struct error *ours);

// Whether only the meta commands can name the key, by writing it in base64.
static inline bool key_needs_base64(struct span key) {
	bool found = false;
	for (size_t i = 0; i < key.length; i++)
		found |= key.data[i] == ' ' || key.data[i] == '\n' || key.data[i] == '\0';
	return found;
}
