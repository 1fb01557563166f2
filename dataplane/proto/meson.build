proto = store
