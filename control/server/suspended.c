// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The saved form, which passes from one release to the next: the first message has a header and a
// memory file, which holds a record and the buffered bytes of each connection. Each further message
// has a batch of the connections' sockets, in the order of the records.

#include "server/suspended.h"

#include "common/base/fd_store.h"
#include "common/base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define FD_NAME "connections"
// An upgrade reads what the release before it wrote. Raise this with any change to struct
// header or struct record, and the connections are then closed rather than misread.
#define FORMAT_VERSION 1
// The most descriptors that Linux passes in one message.
#define BATCH_DESCRIPTORS 253
// The queue's size, of which a batch takes about 1 KiB. The kernel lowers it to net.core.wmem_max.
#define SOCKET_BUFFER_BYTES (4 << 20)

struct header {
	uint64_t version;
	struct suspended_ids ids;
	uint64_t connection_count;
};

struct record {
	struct session_state session;
	uint64_t input_bytes;
	uint64_t output_bytes;
};

struct batch {
	size_t count;
	int descriptors[BATCH_DESCRIPTORS];
};

union control_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(BATCH_DESCRIPTORS * sizeof(int))];
};

struct suspended_connection *suspended_create(int descriptor) {
	struct suspended_connection *connection = malloc(sizeof(*connection));
	if (connection != NULL)
		*connection = (struct suspended_connection){
			.descriptor = descriptor,
			.input_start = buffer_growing(SIZE_MAX),
			.output_end = buffer_growing(SIZE_MAX),
		};
	return connection;
}

void suspended_destroy(struct suspended_connection *connection) {
	if (connection->descriptor >= 0)
		close(connection->descriptor);
	buffer_free(&connection->input_start);
	byte_queue_free(&connection->input);
	send_queue_clear(&connection->output);
	buffer_free(&connection->output_end);
	free(connection);
}

struct suspended_connection *suspended_list_pop(struct suspended_list *list) {
	struct suspended_connection *first = SLIST_FIRST(list);
	if (first != NULL)
		SLIST_REMOVE_HEAD(list, link);
	return first;
}

void suspended_list_clear(struct suspended_list *list) {
	while (!SLIST_EMPTY(list))
		suspended_destroy(suspended_list_pop(list));
}

static bool write_span(FILE *file, struct span bytes) {
	return bytes.length == 0 || fwrite(bytes.data, bytes.length, 1, file) == 1;
}

static bool write_send_queue(FILE *file, struct send_queue *queue) {
	char storage[64 * KIBIBYTE];
	while (send_queue_length(queue) > 0) {
		struct span piece = send_queue_peek(queue, buffer_fixed(storage, sizeof(storage)));
		if (piece.length == 0 || !write_span(file, piece))
			return false;
		send_queue_consume(queue, piece.length);
	}
	return true;
}

static bool write_connection(FILE *file, struct suspended_connection *connection) {
	struct record record = {
		connection->session,
		connection->input_start.length + byte_queue_length(&connection->input),
		send_queue_length(&connection->output) + connection->output_end.length,
	};
	return !connection->input_start.overflowed &&
	       fwrite(&record, sizeof(record), 1, file) == 1 &&
	       write_span(file, buffer_span(&connection->input_start)) &&
	       write_span(file, byte_queue_span(&connection->input)) &&
	       write_send_queue(file, &connection->output) &&
	       write_span(file, buffer_span(&connection->output_end));
}

// A message cannot be empty. Any but the first has a header of zeroes, so that a queue which has
// been read in part is not taken for a whole one.
static bool send_batch(int queue, struct header *header, const struct batch *batch) {
	size_t length = batch->count * sizeof(int);
	union control_space control = {
		.header = {CMSG_LEN(length), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
	memcpy(CMSG_DATA(&control.header), batch->descriptors, length);
	struct msghdr message = {.msg_iov = &(struct iovec){header, sizeof(*header)},
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = CMSG_SPACE(length)};
	return sendmsg(queue, &message, MSG_DONTWAIT) >= 0;
}

// Returns how many of them may have lost a delete.
static uint64_t remove_closed(struct suspended_list *connections) {
	uint64_t count = 0;
	for (struct suspended_connection **place = &SLIST_FIRST(connections), *next;
	     (next = *place) != NULL;) {
		if (next->descriptor >= 0) {
			place = &SLIST_NEXT(next, link);
			continue;
		}
		*place = SLIST_NEXT(next, link);
		count += suspended_may_lose_delete(next);
		suspended_destroy(next);
	}
	return count;
}

static bool fill_queue(int queue, FILE *file, struct suspended_list *connections,
		       struct suspended_ids ids) {
	// The next run finds fewer sockets than this count, and so knows that some were lost.
	struct header header = {FORMAT_VERSION, ids, remove_closed(connections)};
	if (header.connection_count > 0)
		log_warning("closed %" PRIu64
			    " TLS connections of clients that do not replay their "
			    "deletes: TLS cannot cross a restart",
			    header.connection_count);
	struct suspended_connection *connection;
	SLIST_FOREACH(connection, connections, link) {
		header.connection_count++;
		if (!write_connection(file, connection))
			return false;
	}
	setsockopt(queue, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER_BYTES}, sizeof(int));
	if (fflush(file) != 0 || !send_batch(queue, &header, &(struct batch){1, {fileno(file)}}))
		return false;
	struct batch batch = {0};
	SLIST_FOREACH(connection, connections, link) {
		batch.descriptors[batch.count++] = connection->descriptor;
		if (batch.count < BATCH_DESCRIPTORS && SLIST_NEXT(connection, link) != NULL)
			continue;
		if (!send_batch(queue, &(struct header){0}, &batch))
			return false;
		batch.count = 0;
	}
	return true;
}

int suspended_list_save(struct suspended_list *connections, struct suspended_ids ids,
			struct error *error) {
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_set(error, -errno, "cannot hand the connections over: %m");
	int status = 0;
	FILE *file = fdopen(memfd_create(FD_NAME, MFD_CLOEXEC), "w");
	if (file != NULL && fill_queue(ends[0], file, connections, ids))
		fd_store_replace(FD_NAME, &ends[1], 1);
	else
		status = error_set(error, -EIO, "cannot hand the connections over: %m");
	if (file != NULL)
		fclose(file);
	close(ends[0]);
	close(ends[1]);
	return status;
}

// All zero if no connections are waiting, or none that this release can read.
static struct header peek_header(int queue) {
	struct header header = {0};
	recv(queue, &header, sizeof(header), MSG_PEEK | MSG_DONTWAIT);
	return header.version == FORMAT_VERSION ? header : (struct header){0};
}

struct suspended_ids suspended_list_peek_ids(void) {
	return peek_header(fd_store_find(FD_NAME, 0)).ids;
}

// False at the end of the queue. `truncated` says that the kernel closed some of the descriptors,
// because this process is at its limit of open files.
static bool receive_batch(int queue, struct batch *batch, bool *truncated) {
	struct header header;
	union control_space control;
	struct msghdr message = {.msg_iov = &(struct iovec){&header, sizeof(header)},
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control)};
	batch->count = 0;
	if (recvmsg(queue, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0)
		return false;
	*truncated = message.msg_flags & MSG_CTRUNC;
	if (message.msg_controllen > 0)
		batch->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(batch->descriptors, CMSG_DATA(&control.header), batch->count * sizeof(int));
	return true;
}

static bool read_bytes(FILE *file, struct byte_queue *queue, size_t length) {
	return length == 0 || (byte_queue_resize(queue, length) &&
			       fread(buffer_extend(&queue->bytes, length), length, 1, file) == 1);
}

// Closes the descriptor on failure. It always fails if `file` is NULL.
static bool read_connection(FILE *file, int descriptor, struct suspended_list *connections) {
	struct suspended_connection *connection = suspended_create(descriptor);
	struct record record;
	if (connection == NULL) {
		close(descriptor);
		return false;
	}
	if (file == NULL || fread(&record, sizeof(record), 1, file) != 1 ||
	    !read_bytes(file, &connection->input, record.input_bytes) ||
	    !read_bytes(file, &connection->output.text, record.output_bytes)) {
		suspended_destroy(connection);
		return false;
	}
	connection->session = record.session;
	SLIST_INSERT_HEAD(connections, connection, link);
	return true;
}

// Once a record or a socket has been lost, the later sockets would be paired with other clients'
// records, so they are closed.
bool suspended_list_load(struct suspended_list *connections) {
	int queue = fd_store_find(FD_NAME, 0);
	struct header header = peek_header(queue);
	struct batch batch;
	bool truncated = false;
	if (!receive_batch(queue, &batch, &truncated))
		return true;
	FILE *file = batch.count == 1 ? fdopen(batch.descriptors[0], "r") : NULL;
	bool is_aligned = file != NULL && header.version != 0 && fseek(file, 0, SEEK_SET) == 0;
	uint64_t count = 0;
	for (; receive_batch(queue, &batch, &truncated); is_aligned &= !truncated) {
		for (size_t i = 0; i < batch.count; i++) {
			is_aligned = read_connection(is_aligned ? file : NULL, batch.descriptors[i],
						     connections);
			count += is_aligned;
		}
	}
	if (file != NULL)
		fclose(file);
	return is_aligned && count == header.connection_count;
}
