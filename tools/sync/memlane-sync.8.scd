memlane-sync(8)

# NAME

memlane-sync - keep caches true to a database, from its commit log

# SYNOPSIS

*memlane-sync* [*--config* _FILE_] [_OPTION_]...

# DESCRIPTION

*memlane-sync* reads MariaDB's binary log or a Kafka topic, and deletes or
updates the affected keys in every cache cluster of one region. Each change is
delivered at least once. A cache server that is down holds up no other, and gets
its backlog when it returns.

Keys come from rules, or from a comment in the statement:

```
UPDATE users SET name = 'Ada' WHERE id = 7 /* memlane:delete user:7 */
```

# OPTIONS

*-c*, *--config* _FILE_
	The source and the rules. The default is /etc/memlane/sync.conf.

*--check-config*
	Print the configuration as it is understood, and exit.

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

*--on-loss* stop|flush
	When changes are lost, exit or flush the servers that lack them.

*--backlog-limit* _SIZE_
	How much may wait for one server. The default is 64m.

*--metrics* [_ADDRESS_:]_PORT_
	Serve /metrics for Prometheus. A bare port is on 127.0.0.1.

*--verify-rate* _COUNT_
	Changes a second to check against the caches. The default is 10.

# CONFIGURATION

The file has one source, and any number of rules.

*[mariadb]*
	host, port, socket, user, password-file, tls-ca, server-id, comments

*[kafka]*
	brokers, topic, group, properties-file, version-from, version-header

*[rule* _NAME_*]*
	table, key, escape, action, value, version, flags, ttl, tombstone-ttl,
	bootstrap, bootstrap-period, bootstrap-rate, allow-cascades

invalidation.md in memlane's documentation describes each key.

# EXIT STATUS

*0* after SIGTERM, SIGINT or *--drain*; *1* for a failure that a restart may
cure; *2* for a wrong setting, here or in the database; *3* if changes are lost.
After 3, run once with *--drain --on-loss flush*, or start the unit once with
on-loss = flush in the file.

# FILES

/etc/memlane/sync.conf, /etc/memlane/cluster.conf,
/var/lib/memlane-sync/position.json, and the example
/usr/share/doc/memlane-sync/sync.conf

# SEE ALSO

*memlane*(1), *mariadbd*(8)
