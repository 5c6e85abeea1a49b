# BASiCS's R objects, to and from plain arrays.

# The likelihood sees the spike-ins only through their totals, so they go in as one. Users' names stay in Python.
as_experiment <- function(counts, batch, spikes) {
  dimnames(counts) <- list(paste0("gene", seq_len(nrow(counts))), paste0("cell", seq_len(ncol(counts))))
  data <- SingleCellExperiment::SingleCellExperiment(list(counts = counts), colData = list(BatchInfo = batch))
  if (!is.null(spikes)) {
    SingleCellExperiment::altExp(data, "spike-ins") <- SingleCellExperiment::SingleCellExperiment(
      list(counts = matrix(spikes$counts, nrow = 1, dimnames = list("pooled", colnames(counts)))),
      rowData = data.frame(name = "pooled", molecules = spikes$molecules)
    )
  }
  data
}

# The inverse of as_experiment, for any SingleCellExperiment laid out as BASiCS wants it.
unpack_experiment <- function(data, with_spikes) {
  raw_counts <- function(assay) {
    counts <- unname(as.matrix(assay)) + 0
    stopifnot("the counts must be whole numbers of at least 0" = all(is.finite(counts), counts >= 0, counts %% 1 == 0))
    counts
  }
  batch <- if (is.null(data$BatchInfo)) rep(1, ncol(data)) else data$BatchInfo
  stopifnot("Data needs at least 2 cells" = ncol(data) >= 2, "BatchInfo has missing values" = !anyNA(batch))
  spikes <- NULL
  if (with_spikes) {
    stopifnot(
      "Data needs its spike-ins as its one altExp, or WithSpikes = FALSE" =
        length(SingleCellExperiment::altExpNames(data)) == 1
    )
    spike_ins <- SingleCellExperiment::altExp(data)
    table <- SummarizedExperiment::rowData(spike_ins)
    stopifnot(
      "the second column of rowData(altExp(Data)) must be the spike-ins' molecules, all positive" =
        ncol(table) >= 2 && is.numeric(table[[2]]) && all(is.finite(table[[2]]), table[[2]] > 0)
    )
    spikes <- list(counts = colSums(raw_counts(SummarizedExperiment::assay(spike_ins))), molecules = sum(table[[2]]))
  }
  list(counts = raw_counts(SingleCellExperiment::counts(data)), batch = factor(batch, unique(batch)), spikes = spikes)
}

# BASiCS's own empirical-Bayes prior means of log mu. Its normalisation cannot take empty cells.
default_mu_mu <- function(data, s2_mu, with_spikes) {
  filled <- Matrix::colSums(SingleCellExperiment::counts(data)) > 0
  estimate <- basics_steps(".EmpiricalBayesMu")[[1]]
  unname(suppressWarnings(estimate(Data = data[, filled], s2_mu = s2_mu, with_spikes = with_spikes)))
}

# The column names that `BASiCS_MCMC` gives to each block.
chain_labels <- function(genes, cells, batch) {
  cells <- paste0(cells, "_Batch", batch)
  batches <- paste0("Batch", unique(batch))
  list(mu = genes, delta = genes, epsilon = genes, phi = cells, nu = cells, s = cells, theta = batches)
}

#' A `BASiCS_Chain` labelled as `BASiCS_MCMC` labels it, from matrices with one row for each draw.
basics_chain <- function(draws, genes, cells, batch, locations = NULL) {
  if (is.null(genes)) genes <- paste0("Gene", seq_len(ncol(draws$mu)))
  if (is.null(cells)) cells <- paste0("Cell", seq_along(batch))
  labels <- chain_labels(genes, cells, batch)
  for (name in intersect(names(labels), names(draws))) colnames(draws[[name]]) <- labels[[name]]
  if (!is.null(locations)) draws$RBFLocations <- as.matrix(locations)
  BASiCS::newBASiCS_Chain(draws)
}

# `description` rides along as an attribute, so that a round trip loses neither the priors nor the chains.
write_chain <- function(path, draws, genes, cells, batch, locations, description) {
  chain <- basics_chain(draws, genes, cells, batch, locations)
  attr(chain, "pyvalid") <- description
  # Draws barely compress, and saveRDS's own level takes many times as long to find that out.
  file <- gzfile(path, "wb", compression = 1)
  # R reports only some failed writes, so the caller checks the file instead.
  try(saveRDS(chain, file), silent = TRUE)
  try(close(file), silent = TRUE)
  NULL
}
