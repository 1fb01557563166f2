if not sync_is_built
  subdir_done()
endif
