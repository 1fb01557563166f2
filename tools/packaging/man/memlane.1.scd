memlane(1)

# NAME

memlane - run, query and watch a memlane cache

# SYNOPSIS

*memlane* _COMMAND_ [_OPTION_]... [_OPERAND_]...

# DESCRIPTION

memlane is a memcached whose UDP gets bypass the kernel. This is its operator's command. Each
_COMMAND_ also takes *--help*.

# COMMANDS

@COMMANDS@

# EXIT STATUS

0 for success, 1 for an answer of no (an absent key, a damaged store, a wrong reply), and 2 for a
command that could not be carried out.

# SEE ALSO

*memlane-control*(8), *memlane-dataplane*(8), *memlane.conf*(5), and the manual in
_/usr/share/doc/memlane_
