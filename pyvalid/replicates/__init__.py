"""Many seeded jobs, resumable, on local processes or on Dask. ``runner.replicate`` is the way in."""
