// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// libmemlane: a client for clusters of memlane and memcached servers. Gets travel by UDP and writes
// by TCP. docs/library.md is the reference, and docs/cluster.md describes the cluster file.
//
// The library keeps no global state, starts no thread, raises no signal and prints nothing. Any
// number of threads may share a config. A client and its batches belong to one thread at a time.
//
// Later releases add fields to the end of structures and values to the end of enumerations. Build
// a structure that starts with `size` with its macro. struct memlane_error will never change; do
// not copy or allocate the others.

#ifndef MEMLANE_H
#define MEMLANE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MEMLANE_KEY_LIMIT_BYTES 250
// A CAS that no value has.
#define MEMLANE_NO_CAS UINT64_MAX

struct memlane_config;
struct memlane_client;
struct memlane_batch;

// Treat a status that you do not know as a failure.
enum memlane_status {
	MEMLANE_OK,
	MEMLANE_MISS, // there is no such key; for a delete, that is a success
	MEMLANE_LOST, // a datagram was lost or late: a miss that must not lead to a refill
	MEMLANE_REFUSED, // not stored, because of a value, a hold-off or a higher version
	MEMLANE_QUEUED, // a server missed the write, and gets a delete before it is read again
	MEMLANE_UNAVAILABLE, // no answer, or late-limit; a write may have run, and is not queued
	MEMLANE_TIMED_OUT, // the deadline passed; a write may still happen, or be a delete
	MEMLANE_SERVER_ERROR, // the server answered with an error, which is in `message`
	MEMLANE_UNSUPPORTED, // the server or router lacks what the request needs
	MEMLANE_CALLBACK_FAILED, // the loader or the writer reported a failure
	MEMLANE_INVALID, // a bad key or argument; nothing was sent
	MEMLANE_NO_MEMORY,
	MEMLANE_PENDING, // the request has not ended yet
	MEMLANE_NOT_NUMERIC, // incr, decr: the value is not a decimal number
};

// One lower-case word or two, such as "lost".
const char *memlane_status_name(enum memlane_status status);

// The release of the library, such as "0.1.0".
const char *memlane_version(void);

// One line with the cause and the cure. A function that takes one also accepts NULL.
struct memlane_error {
	char text[512];
};

// ---- Requests and results ----

enum memlane_verb {
	MEMLANE_GET,
	MEMLANE_FETCH, // look-aside: a get that turns to the batch's loader on a miss
	MEMLANE_SET,
	MEMLANE_ADD,
	MEMLANE_DELETE,
	MEMLANE_MARK, // sets the key's remote marker; does nothing in a region without markers
	MEMLANE_UNMARK, // clears it
	MEMLANE_FLUSH, // empties `server`; takes no key
	// The next six change the value that the key's first replica holds, and never fail over.
	MEMLANE_CAS, // stores if the value still has `cas`
	MEMLANE_REPLACE,
	MEMLANE_APPEND,
	MEMLANE_PREPEND,
	MEMLANE_INCR, // by `delta`
	MEMLANE_DECR,
	MEMLANE_TOUCH, // gives the value a new TTL
	MEMLANE_GAT, // a touch that also returns the value
	MEMLANE_META, // sends `meta` to the key's first replica, and returns its reply
	// A fetch in steps, for a caller that has no loader to give.
	MEMLANE_LEASE, // a get that takes the lease on a miss, or waits for the client that has it
	MEMLANE_FILL, // stores if the lease in `cas` and `lease_server` still holds
	MEMLANE_RELEASE, // gives that lease back unused
	MEMLANE_FLUSH_ALL, // empties every server that the client may read, after `ttl_s`
	// One step of removing from `server` every key that starts with `key`. Start with a `cas`
	// of 0, and repeat with the result's `number` there until that is 0.
	MEMLANE_FLUSH_PREFIX,
};

enum memlane_option {
	MEMLANE_ALLOW_STALE = 1 << 0, // fetch: take a just-deleted value rather than wait
	MEMLANE_WITH_DETAILS = 1 << 1, // get, fetch: report the version and the remaining TTL
	MEMLANE_OVER_TCP = 1 << 2, // get, fetch: use no datagrams
	MEMLANE_SKIP_LOCAL = 1 << 3, // get, fetch: pass by the in-process cache
	MEMLANE_WHOLE_REGION = 1 << 4, // set, delete: in every cluster of the region
	MEMLANE_DIRECT = 1 << 5, // pass by a router that only carries writes
	MEMLANE_WITH_CAS = 1 << 6, // get, lease: report the CAS, from the key's first replica
	// get, gat: as in memcached, a value that `md I` marked stale and the empty one of `mg N`
	// are hits
	MEMLANE_AS_STORED = 1 << 7,
	// The key may have any bytes. With a space, a line feed or NUL it has at most 186.
	MEMLANE_ANY_KEY = 1 << 8,
	// `ttl_s` is memcached's exptime: past 30 days a Unix time, and as a negative int32_t,
	// over.
	MEMLANE_EXPTIME = 1 << 9,
};

struct memlane_result;
struct memlane_server;

// Runs when the request's round has ended, unless the request has timed out. What it adds to the
// batch forms the next round.
typedef void memlane_then(struct memlane_batch *batch, const struct memlane_result *result);

struct memlane_request {
	size_t size;
	enum memlane_verb verb;
	uint32_t options; // of enum memlane_option
	const char *key; // 1 to 250 bytes, with no space or control character
	size_t key_length; // 0 if the key ends in NUL
	const void *value;
	size_t value_length; // always needed: 0 is an empty value
	uint64_t flags; // stored with the value
	// 0 for none. A set stores unless the key holds a higher version. A delete leaves a
	// tombstone for `ttl_s`. A get or a fetch takes a value of a lower version for a miss.
	uint64_t version;
	uint32_t ttl_s; // always counted from now; 0 for no expiry
	uint32_t holdoff_s; // delete: refuse adds and fills of the key for this long
	// Sends the request to this server alone: no failover, no queue of deletes, no in-process
	// cache. Such writes reach one server in the order in which they were started.
	const struct memlane_server *server;
	memlane_then *then;
	void *context; // comes back in the result and in the load
	// cas, fill, release: from the result of a get or a lease. flush prefix: the cursor.
	uint64_t cas;
	const struct memlane_server *lease_server; // fill, release: that result's `server`
	uint64_t delta; // incr, decr
	// A meta command without its key and length, such as "ms T60 c". It may not have q or b.
	const char *meta;
};

#define MEMLANE_REQUEST(...) \
	(&(struct memlane_request){.size = sizeof(struct memlane_request), __VA_ARGS__})

enum memlane_source {
	MEMLANE_FROM_NOWHERE,
	MEMLANE_FROM_POOL, // the key's server, or a replica
	MEMLANE_FROM_GUTTER,
	MEMLANE_FROM_FALLBACK, // another cluster, as the client's own is down or drained
	MEMLANE_FROM_WARM, // the cluster that a cold one warms from
	MEMLANE_FROM_LOCAL, // the in-process cache
	MEMLANE_FROM_LOADER,
};

struct memlane_result {
	enum memlane_status status;
	enum memlane_source source;
	const char *key; // ends in NUL
	size_t key_length;
	const char *value; // of a get or a fetch that is MEMLANE_OK, with a NUL after it; else NULL
	size_t value_length;
	uint64_t flags;
	uint64_t version; // with MEMLANE_WITH_DETAILS; 0 for none
	uint32_t ttl_s; // with MEMLANE_WITH_DETAILS; 0 for no expiry
	bool stale; // with MEMLANE_ALLOW_STALE; or meta's X, with MEMLANE_AS_STORED and details
	const struct memlane_server *server; // that answered or failed; may be NULL
	const char *message; // what went wrong, in printable ASCII; never NULL
	void *context;
	// With MEMLANE_WITH_CAS, and of a gat. From any server but the first replica it is
	// MEMLANE_NO_CAS. Of a lease that is MEMLANE_MISS it is the token, or 0 if none was
	// granted.
	uint64_t cas;
	uint64_t number; // with MEMLANE_OK: of an incr or a decr, or a flush prefix's next cursor
	bool won_lease, lease_is_taken; // meta's W and Z, with MEMLANE_AS_STORED and details
	// The server's line without its CRLF, for MEMLANE_META and for a server's error; else NULL.
	const char *reply;
	size_t reply_length;
};

// ---- The cluster file ----

// Reads the file and resolves its host names. NULL on failure.
struct memlane_config *memlane_config_load(const char *path, struct memlane_error *error);
// The same for one pool, given as "HOST:PORT[:WEIGHT]" words with spaces or commas between them.
struct memlane_config *memlane_config_of_servers(const char *servers, struct memlane_error *error);
// Has the config's clients keep missed deletes in files in `directory`, which must exist, and
// records where the config puts keys there. Call it before opening a client. False on failure.
bool memlane_config_use_spool(struct memlane_config *config, const char *directory,
			      struct memlane_error *error);
// Only records where the config puts keys, for a program that keeps its missed deletes itself. Such
// a program must also flush each server that returns to the file.
bool memlane_config_use_history(struct memlane_config *config, const char *directory,
				struct memlane_error *error);
// Close its clients first.
void memlane_config_free(struct memlane_config *config);

// A server or a router. It lives as long as its config.
struct memlane_server {
	size_t index; // for memlane_config_server()
	const char *name; // "HOST:PORT"
	const char *region;
	bool is_router;
};

size_t memlane_config_server_count(const struct memlane_config *config);
// NULL past the last.
const struct memlane_server *memlane_config_server(const struct memlane_config *config,
						   size_t index);

// The name of a cluster's region, or NULL if there is no such cluster. Here and below, a NULL
// cluster is the one that the file names in [client], or else its first.
const char *memlane_config_region(const struct memlane_config *config, const char *cluster);

// Where a client of `cluster` sends the request while every server is up: each replica once, or a
// router in their place if it can carry the request. Gutters are left out. Fills in at most
// `capacity` servers, and returns how many there are: 0 for a bad key or an unknown cluster.
size_t memlane_config_owners(const struct memlane_config *config, const char *cluster,
			     const struct memlane_request *request,
			     const struct memlane_server **servers, size_t capacity);

// The same for the servers of the region that held the key under an earlier cluster file, as
// recorded by memlane_config_use_spool() or memlane_config_use_history().
size_t memlane_config_former_owners(const struct memlane_config *config, const char *cluster,
				    const char *key, size_t key_length,
				    const struct memlane_server **servers, size_t capacity);

bool memlane_key_is_valid(const char *key, size_t key_length);

// ---- Clients ----

struct memlane_client_options {
	size_t size;
	const char *cluster; // the one that this client is in
	const char *address; // chooses among replicas; by default this host's own
	// "key=value" texts that override the file's [client] section, with NULL after the last.
	const char *const *settings;
};

#define MEMLANE_CLIENT_OPTIONS(...)                                                      \
	(&(struct memlane_client_options){.size = sizeof(struct memlane_client_options), \
					  __VA_ARGS__})

// Connects to nothing yet. `options` may be NULL. NULL on failure, and also for a NULL config, in
// which case `error` is left as it is.
struct memlane_client *memlane_client_open(const struct memlane_config *config,
					   const struct memlane_client_options *options,
					   struct memlane_error *error);

// Free its batches first, and never call it from a callback. Deletes that are still queued are
// lost: see memlane_client_settle().
void memlane_client_close(struct memlane_client *client);

// Works until every write has ended and every queued delete is delivered (MEMLANE_OK), or until
// the time is up (MEMLANE_TIMED_OUT).
enum memlane_status memlane_client_settle(struct memlane_client *client, uint32_t timeout_ms);

// For an event loop: call memlane_client_process(client, 0) when the descriptor is readable or the
// timeout has passed. The descriptor never changes. Ask for the timeout before each wait; it is -1
// if there is none.
int memlane_client_descriptor(const struct memlane_client *client);
int memlane_client_timeout_ms(const struct memlane_client *client);
// Sends, receives and runs callbacks. If there is nothing to do, it waits up to `wait_ms` first.
void memlane_client_process(struct memlane_client *client, uint32_t wait_ms);

enum memlane_mode {
	MEMLANE_SERVING,
	MEMLANE_COLD, // needs warm-from in the file
	MEMLANE_DRAINED,
	MEMLANE_MIRROR, // drained, but it gets a copy of each value that is written
};

// Overrides the file's `mode` of a cluster, for this client.
enum memlane_status memlane_client_set_mode(struct memlane_client *client, const char *cluster,
					    enum memlane_mode mode);

// False while the client does not read the server, as it is down or has deletes to catch up on.
// Also false for NULL, and for a server of another config.
bool memlane_client_server_is_up(const struct memlane_client *client,
				 const struct memlane_server *server);

// Counters are numbered from 0; past the last, the name is NULL. Only the names are stable.
const char *memlane_counter_name(size_t index);
// 0 for an unknown name.
uint64_t memlane_client_counter(const struct memlane_client *client, const char *name);

// The same two for what a client counts of each server.
const char *memlane_server_counter_name(size_t index);
uint64_t memlane_client_server_counter(const struct memlane_client *client,
				       const struct memlane_server *server, const char *name);

// ---- Loaders ----

// A key that the cache could not supply.
struct memlane_load {
	const char *key; // ends in NUL
	size_t key_length;
	bool from_master; // the region's own database may be behind: read the master
	void *context; // the request's
	// The loader may change these before it answers.
	uint64_t flags;
	uint64_t version; // of the row; 0 for none
	uint32_t ttl_s;
};

// Gets all the keys of a round that need loading now. Each load takes exactly one of the three
// answers below, and is gone after it. Under memlane_batch_start() the answer may come after the
// loader has returned; under memlane_batch_run() a load without an answer by then has failed.
typedef void memlane_loader(void *context, struct memlane_load *const *loads, size_t count);

void memlane_load_found(struct memlane_load *load, const void *value, size_t value_length);
void memlane_load_absent(struct memlane_load *load);
void memlane_load_failed(struct memlane_load *load);

// ---- Batches ----

// It may free, clear or start the batch.
typedef void memlane_done(void *context, struct memlane_batch *batch);

struct memlane_batch_options {
	size_t size;
	uint32_t timeout_ms; // for all rounds, less the time inside the loader; 0 for the file's
	memlane_loader *loader; // for MEMLANE_FETCH
	memlane_done *done; // for memlane_batch_start()
	void *context; // for both
	// 0 for no limit. Once the values of the batch's gets, leases and gats take this much, any
	// further one but its first request's ends in MEMLANE_NO_MEMORY.
	size_t value_limit_bytes;
};

#define MEMLANE_BATCH_OPTIONS(...) \
	(&(struct memlane_batch_options){.size = sizeof(struct memlane_batch_options), __VA_ARGS__})

// `options` may be NULL. NULL if memory is short or the options are from a later release.
struct memlane_batch *memlane_batch_new(struct memlane_client *client,
					const struct memlane_batch_options *options);

// Both end the batch's results. If it is running, its callbacks will not be called, and its writes
// carry on, unless late-limit refused them as they began. Neither may be called from the batch's
// own loader or `then`.
void memlane_batch_free(struct memlane_batch *batch);
void memlane_batch_clear(struct memlane_batch *batch);

// Copies the request with its key and value. On MEMLANE_OK it has the next index, from 0.
enum memlane_status memlane_batch_add(struct memlane_batch *batch,
				      const struct memlane_request *request);

// Runs the requests that have not run yet, all at once, and returns when each has a result. The
// status is that of the first which is neither MEMLANE_OK nor MEMLANE_MISS, or else MEMLANE_OK.
// Inside one of the client's callbacks, this and every other call that blocks is MEMLANE_INVALID.
enum memlane_status memlane_batch_run(struct memlane_batch *batch);

// The same without blocking. The work and the callbacks happen in memlane_client_process().
enum memlane_status memlane_batch_start(struct memlane_batch *batch);

size_t memlane_batch_count(const struct memlane_batch *batch);
// NULL past the last. It lasts until the batch is cleared or freed.
const struct memlane_result *memlane_batch_result(const struct memlane_batch *batch, size_t index);
// How many rounds have begun since the batch was cleared.
size_t memlane_batch_rounds(const struct memlane_batch *batch);

// ---- Blocking calls ----

// These use a batch of the client's own, so a result lasts until the next of them. `result` may be
// NULL.
enum memlane_status memlane_call(struct memlane_client *client,
				 const struct memlane_request *request,
				 const struct memlane_result **result);
enum memlane_status memlane_get(struct memlane_client *client, const char *key,
				const struct memlane_result **result);
enum memlane_status memlane_set(struct memlane_client *client, const char *key, const void *value,
				size_t value_length, uint32_t ttl_s);
enum memlane_status memlane_delete(struct memlane_client *client, const char *key);

// Look-aside: fills in a result for each key, from the cache or else from the loader.
enum memlane_status memlane_fetch(struct memlane_client *client, const char *const *keys,
				  size_t count, memlane_loader *loader, void *context,
				  const struct memlane_result **results);

// Changes the database, and returns true if the change was committed.
typedef bool memlane_writer(void *context);

// The write side of memlane_fetch(): sets the keys' remote markers if the region has any, calls the
// writer, and deletes the keys in the client's cluster, also if the writer failed. If a marker
// cannot be set, the writer is not called; only the writer can tell that case from a failed delete.
enum memlane_status memlane_update(struct memlane_client *client, const char *const *keys,
				   size_t count, memlane_writer *writer, void *context);

#ifdef __cplusplus
}
#endif

#endif
