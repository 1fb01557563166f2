reports = cache
