memlane-router(8)

# NAME

memlane-router - makes a cluster of caches look like one memcached, and sends its gets over UDP

# SYNOPSIS

*memlane-router* *--cluster* _FILE_ [_OPTION_]...

*memlane-router* *--servers* _LIST_ [_OPTION_]...

# DESCRIPTION

It runs on each application host, and serves memcached's text, meta and binary protocols to ordinary
clients. It joins their gets into UDP multigets, which memlane's data plane answers, and sends writes
over TCP. The servers may be memlane or memcached. It needs neither root nor DPDK.

A delete that a server misses is written to a spool on disk, and is replayed before that server is
read again.

*memlane top* shows each server's health, the share of reads that go by UDP, loss and the spool.

# OPTIONS

@OPTIONS@

# SIGNALS

SIGHUP reads the cluster file, the certificates and the passwords, and resolves the servers' names
again. A bad file changes nothing. SIGINT and SIGTERM stop the router.

# FILES

_/etc/default/memlane-router_
	The flags of the systemd unit.

_/usr/share/memlane-router/cluster.conf_
	A sample of the cluster file, which the unit reads from _/etc/memlane/cluster.conf_.

_/var/lib/memlane-router_
	The unit's spool.

# EXIT STATUS

0 after a signal to stop, 2 for a bad flag or a failed *--check-config*, and 1 for any other failure.

# SEE ALSO

*memlane*(1), *memlane-control*(8), _/usr/share/doc/memlane-router/router.md_,
_/usr/share/doc/memlane-router/cluster.md_
