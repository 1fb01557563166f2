if sync_is_built
  fuzz_programs += {'sync/binlog_fuzz': log_rig, 'sync/messages_fuzz': log_rig, 'sync/statement_fuzz': sync}
endif
