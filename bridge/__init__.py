"""R behind a worker subprocess: plain arrays in and out."""
