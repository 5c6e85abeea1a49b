"""One set of rules, for every container, on what is a gene, a cell or a spike-in, and what is a raw count."""
