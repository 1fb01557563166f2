memlane-dataplane(8)

# NAME

memlane-dataplane - answer UDP gets from DPDK queues

# SYNOPSIS

*memlane-dataplane* [_OPTION_]... [*--* _EAL-ARGUMENT_...]

# DESCRIPTION

It polls a port's queues, and answers gets out of the store that *memlane-control*(8) writes. It can
be stopped and started with the cache intact. What it answers never passes the host's firewall.

It starts as root. Once the port is open, it becomes the store's owner and drops every capability.
That owner must be root or the *--user*.

SIGHUP reads the file again, and SIGUSR1 starts a *--capture*.

# OPTIONS

In the file of *memlane.conf*(5), an option that *memlane-control*(8) also has goes under
*[memlane]*, and any other under *[dataplane]*.

@OPTIONS@

# EXIT STATUS

0 after SIGINT or SIGTERM, 2 for a bad flag or file, and 1 for any other failure.

# SEE ALSO

*memlane*(1), *memlane.conf*(5), _/usr/share/doc/memlane/deploy.md_
