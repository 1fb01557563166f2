memlane-sync(8)

# NAME

memlane-sync - keep caches true to a database, from its commit log

# SYNOPSIS

*memlane-sync* [*--config* _FILE_] [_OPTION_]...

# DESCRIPTION

*memlane-sync* reads the log of MariaDB, MySQL or PostgreSQL, or a Kafka topic,
and deletes or updates the affected keys in every cache cluster of one region.
Each change is delivered at least once. A cache server that is down holds up no
other, and gets its backlog when it returns. If changes are lost, the keys that
may be stale are flushed. SIGHUP loads the rules and the cluster file again.

Keys come from rules, or from a comment in the statement:

```
UPDATE users SET name = 'Ada' WHERE id = 7 /* memlane:delete user:7 */
```

# OPTIONS

*-c*, *--config* _FILE_
	The source and the rules. The default is /etc/memlane/sync.conf.

*--check-config*
	Print the configuration as it is understood, connect, name each setting or
	grant that the source lacks, and exit.

*--drain*
	Deliver what the log holds now, finish the scans that are due, and exit.

*--bootstrap*
	Scan each table that has a bootstrap now.

*-V*, *--version*
	Print the version and exit.

The rest can also be given in the file's [sync] section.

*--cluster* _FILE_
	The cluster file. Its [client] cluster decides the region.

*--position* _FILE_
	Where to keep the place in the log.

*--route* direct|router
	Send plain deletes to each server, or to its cluster's router.

*--hold-off* _SECONDS_
	How long a deleted key refuses fills.

*--second-delete* _SECONDS_
	Delete each key again after this long. The default is 10, and 0 is never.

*--on-loss* flush|stop
	When changes are lost, flush the keys that may be stale, or exit.

*--check-period* _SECONDS_
	How often to check the source's settings and tables. The default is 5.

*--backlog-limit* _SIZE_
	How much may wait for one server. The default is 64m.

*--metrics* [_ADDRESS_:]_PORT_
	Serve /metrics for Prometheus. A bare port is on 127.0.0.1.

*--verify-rate* _COUNT_
	Changes a second to check against the caches. The default is 10.

# CONFIGURATION

The file has one source, and any number of rules.

*[mariadb]*, *[mysql]*
	host, port, socket, user, password-file, tls-ca, server-id, comments

*[postgresql]*
	host, port, socket, user, password-file, tls-ca, database, slot,
	publication, messages

*[kafka]*
	brokers, topic, group, properties-file, format, version-from,
	version-header

*[rule* _NAME_*]*
	table, key, escape, action, value, version, flags, ttl, tombstone-ttl,
	bootstrap, bootstrap-period, bootstrap-rate, allow-cascades

invalidation-reference.md in memlane's documentation describes each key.

# EXIT STATUS

*0* after SIGTERM, SIGINT or *--drain*; *1* for a failure that a restart may
cure; *2* for a wrong setting, here or in the database; *3* if changes are lost
under on-loss = stop. After 3, run once with *--drain --on-loss flush*, or start the unit once with
on-loss = flush in the file.

# FILES

/etc/memlane/sync.conf, /etc/memlane/cluster.conf,
/var/lib/memlane-sync/position.json, and the example
/usr/share/doc/memlane-sync/sync.conf

# SEE ALSO

*memlane*(1), *mariadbd*(8), *postgres*(1)
