memlane-control(8)

# NAME

memlane-control - memlane's TCP server, and the one writer of its store

# SYNOPSIS

*memlane-control* [_OPTION_]...

# DESCRIPTION

It serves memcached's text, meta and binary protocols from kernel sockets, and takes memcached's
flags. Alone it is a complete cache. With *--store* the cache outlives the process, and
*memlane-dataplane*(8) can answer UDP gets from it.

# OPTIONS

@OPTIONS@

# SIGNALS

SIGHUP reads the file, the certificates and the passwords again; see *memlane.conf*(5).
SIGINT, SIGTERM and SIGUSR1 stop the server.

# ENVIRONMENT

*MEMCACHED_SASL_PWDB* names the password file of *-S*, unless *--auth-file* does.

# EXIT STATUS

0 after a signal to stop, 2 for a bad flag or file, and 1 for any other failure.

# SEE ALSO

*memlane*(1), *memlane.conf*(5), _/usr/share/doc/memlane/configuration.md_,
_/usr/share/doc/memlane/security.md_
