memlane.conf(5)

# NAME

memlane.conf - the settings of memlane's two planes

# DESCRIPTION

_/etc/memlane/memlane.conf_ is an INI file. Its keys are the long names of the programs' options,
and a flag overrides the file. A list's key may be repeated. A size may end in k, m or g, and a time
in s, m, h or d. A comment begins with # or ; at the start of a line or after a space. Straight
quotes around a value say that its punctuation is meant. *memlane-control --check-config* prints
every setting in force.

On SIGHUP, the allow-list, the limits and the pools' rules take effect. The log names any change
that takes a restart. A file with a mistake leaves the old settings in force.

# [memlane]

@KEYS@

# [dataplane]

The options of *memlane-dataplane*(8) that are not listed above.

# [pool NAME]

A key belongs to the pool with the longest prefix that matches it, or else to *[pool wildcard]*,
which takes neither *prefix* nor *share*.

*prefix =* _PREFIX,..._
	the keys of the pool

*share =* _SIZE|PERCENT%_
	memory that other pools cannot take

*when-full =* _evict|refuse_
	what a write does once the pool has no room

*require-ttl =* _yes|no_, *max-ttl =* _SECONDS_, *max-value =* _SIZE_
	rules for what is stored

*require-ttl-action*, *max-ttl-action*, *max-value-action =* _reject|warn_
	what becomes of a write that breaks the rule

# SEE ALSO

*memlane-control*(8), *memlane-dataplane*(8), _/usr/share/doc/memlane/configuration.md_
