// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reclamation across two processes, as dataplane/common/store/grace.c and reclaim.c do it, with either
// process killed at any step and started again. Spin checks two things:
//
//   - no chunk is freed while a reader of either process holds it (invariant 1);
//   - nobody waits for ever, for a dead data plane least of all.
//
// Memory is sequentially consistent here, so this checks the protocol and not its barriers. Each
// FAULT_ macro leaves out one rule, and test_model.py shows that every one of them is needed.

#ifndef LCORES // 1 or 2
#define LCORES 1
#endif
#ifndef WRITES
#define WRITES 2
#endif
#ifndef DEATHS
#define DEATHS 2
#endif

#define CHUNKS 2
#define NONE CHUNKS
// Readers 0 to LCORES - 1 are lcores. The last is a worker of the control plane.
#define WORKER LCORES
#define READERS (LCORES + 1)

#define DATA 0
#define CONTROL 1

// The store and the kernel's file lock, which outlive both processes.
byte slot = 0; // the index has one key
byte epoch_requested, epoch_done;
bool data_plane_lock;

// The control plane's lists, which die with it.
mtype = { unlisted, free, retired, waiting };
mtype list[CHUNKS] = unlisted;
bool adopted;
bool stalled;

// Each reader's state, and liburcu's view of it.
byte held[READERS] = NONE;
bool online[READERS];
bool awaited[READERS];

bool alive[2];
byte threads[2]; // that have not yet stopped
bool traffic = true;
byte writes_left = WRITES;
byte deaths_left = DEATHS;

hidden byte i, j;

// urcu_qsbr_synchronize_rcu() for the readers of one process. It cannot see the other's.
inline synchronize(first, last) {
	d_step {
		for (i : first .. last) { awaited[i] = online[i] }
	}
	!awaited[first] && !awaited[last];
}

inline go_offline(reader) {
	held[reader] = NONE;
	online[reader] = false;
	awaited[reader] = false
}

// Spin loses a label at the very start of an inline, hence each `skip`.
inline read_for_ever(reader) {
	skip;
end_reading:
	do
	:: atomic { traffic -> online[reader] = true; held[reader] = slot }
	   d_step { go_offline(reader) }
	od
}

// Moves every chunk of one list to another. Freeing a chunk is what lets its bytes change.
inline move_chunks(from, to) {
	d_step {
		for (i : 0 .. CHUNKS - 1) {
			if
			:: list[i] == from && i != slot ->
				for (j : 0 .. READERS - 1) { assert(to != free || held[j] != i) }
				list[i] = to
			:: else
			fi
		}
	}
}

#define ANY(kind) (list[0] == kind || list[1] == kind)

// grace_await() reads the epoch and then probes the lock. Each, once seen, is enough.
#if defined(FAULT_NO_WAIT)
#define GRACE_IS_OVER true
#elif defined(FAULT_NO_PROBE)
#define GRACE_IS_OVER (epoch_done == epoch_requested)
#elif defined(FAULT_REMEMBERED_PROBE)
#define GRACE_IS_OVER (epoch_done == epoch_requested || !had_data_plane)
#else
#define GRACE_IS_OVER (epoch_done == epoch_requested || !data_plane_lock)
#endif

// grace_serve()
inline serve_for_ever() {
	skip;
end_serving:
	do
	:: atomic { epoch_requested != epoch_done -> epoch = epoch_requested }
	   synchronize(0, LCORES - 1);
#ifdef FAULT_EPOCH_READ_LATE
	   epoch = epoch_requested;
#endif
	   atomic { epoch_done = epoch; epoch = 0 }
	od
}

// A set publishes a new chunk and a delete none. Each then retires the old one.
inline write_for_ever() {
	skip;
end_writing:
	do
	:: atomic {
		adopted && writes_left > 0 ->
		writes_left--;
		old = slot;
		if
		:: list[0] == free -> list[0] = unlisted; slot = 0
		:: list[1] == free -> list[1] = unlisted; slot = 1
		:: slot = NONE
		fi
	   }
	   atomic {
		if
		:: old != NONE -> list[old] = retired
		:: else
		fi;
		old = 0
	   }
	od
}

// heap_rebuild(). What the index cannot reach looks free, but an lcore may still hold it.
inline adopt() {
#ifdef FAULT_REMEMBERED_PROBE
	had_data_plane = data_plane_lock;
#endif
#ifdef FAULT_NO_WAIT_ON_ADOPTION
	move_chunks(unlisted, free);
#else
	move_chunks(unlisted, retired);
#endif
	adopted = true
}

// heap_reclaim(). After a timeout it gathers nothing more until the open request is done.
inline reclaim_for_ever() {
	adopt();
end_reclaiming:
	do
	:: ANY(retired) && !stalled ->
		move_chunks(retired, waiting);
		epoch_requested++;
#ifndef FAULT_NO_WAIT_FOR_WORKERS
		synchronize(WORKER, WORKER);
#endif
		if
		:: GRACE_IS_OVER -> move_chunks(waiting, free)
		:: stalled = true
		fi
	:: stalled ->
#ifdef FAULT_GATHER_WHILE_STALLED
		move_chunks(retired, waiting);
#endif
		GRACE_IS_OVER;
		move_chunks(waiting, free);
		stalled = false
	od
}

// A thread runs `work` in each life of its process. A kill stops it at whatever step it is on.
#define THREAD(plane, work, cleanup)                               \
	end_unborn: do                                             \
	:: atomic { alive[plane] -> threads[plane]++ }             \
	   { work } unless { atomic { !alive[plane] -> cleanup; threads[plane]-- } } \
	od

active [LCORES] proctype lcore() {
	THREAD(DATA, read_for_ever(_pid), go_offline(_pid))
}

active proctype grace_thread() {
	byte epoch;
	THREAD(DATA, serve_for_ever(), epoch = 0)
}

active proctype worker() {
	THREAD(CONTROL, adopted; read_for_ever(WORKER), go_offline(WORKER))
}

active proctype writer() {
	byte old;
	THREAD(CONTROL, write_for_ever(), old = 0)
}

active proctype reclaimer() {
	bool had_data_plane;
	THREAD(CONTROL, reclaim_for_ever(), had_data_plane = false)
}

// The kernel drops the lock only when the last thread of its holder has gone.
active proctype data_plane_lives() {
	do
	:: break // it is never started again
	::
#ifdef FAULT_READ_BEFORE_LOCK
	   alive[DATA] = true;
	   data_plane_lock = true;
#else
	   data_plane_lock = true;
	   alive[DATA] = true;
#endif
end_living:
	   atomic { deaths_left > 0 -> deaths_left--; alive[DATA] = false }
	   threads[DATA] == 0;
	   data_plane_lock = false
	od
}

active proctype control_plane_lives() {
	do
	:: alive[CONTROL] = true;
end_living:
	   atomic { deaths_left > 0 -> deaths_left--; alive[CONTROL] = false }
	   threads[CONTROL] == 0;
	   d_step {
		for (i : 0 .. CHUNKS - 1) { list[i] = unlisted }
		adopted = false;
		stalled = false
	   }
	od
}

// Once readers fall silent, Spin can see whether anyone is left waiting.
active proctype clients() {
	traffic = false
}
