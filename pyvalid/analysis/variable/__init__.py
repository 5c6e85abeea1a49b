"""``variable``: highly and lowly variable genes."""
