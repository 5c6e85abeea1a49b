# Real BASiCS's analyses of two saved chains, as plain arrays. scripts/record_analyses.py calls this function.
function(first, second, counts, spike_counts) {
  chains <- lapply(list(first, second), readRDS)
  chain <- chains[[1]]
  genes <- colnames(chain@parameters$mu)
  regression <- !is.null(chain@parameters$epsilon)
  by_gene <- function(table, columns) unname(as.matrix(table[match(genes, table$GeneName), columns]))
  internal <- asNamespace("BASiCS")

  detect <- function(task, ...) by_gene(BASiCS::BASiCS_DetectVG(chain, Task = task, EFDR = NULL, ...)@Table, "Prob")
  variable <- if (regression) {
    list(
      default = cbind(detect("HVG", PercentileThreshold = 0.9), detect("LVG", PercentileThreshold = 0.1)),
      given = cbind(detect("HVG", EpsilonThreshold = 0.3), detect("LVG", EpsilonThreshold = 0.1))
    )
  } else {
    list(
      default = cbind(detect("HVG", VarThreshold = 0.6), detect("LVG", VarThreshold = 0.2)),
      given = cbind(detect("HVG", VarThreshold = 0.3), detect("LVG", VarThreshold = 0.1))
    )
  }

  # With no EFDR, BASiCS calls every gene above the probability. Its tables are rounded, and .TailProb is not.
  test <- BASiCS::BASiCS_TestDE(
    chains[[1]], chains[[2]], GroupLabel1 = "a", GroupLabel2 = "b", Plot = FALSE, PlotOffset = FALSE, MinESS = NA,
    EFDR_M = NULL, EFDR_D = NULL, EFDR_R = NULL, ProbThresholdM = 0.7, ProbThresholdD = 0.7, ProbThresholdR = 0.7
  )
  a <- test@Chain1@parameters
  b <- test@Chain2@parameters
  tails <- list(
    mean = internal$.TailProb(log2(a$mu / b$mu), log2(1.5)),
    direction = internal$.TailProb(log2(a$mu / b$mu), 0),
    dispersion = internal$.TailProb(log2(a$delta / b$delta), log2(1.5))
  )
  if (regression) tails$residual <- internal$.TailProb(a$epsilon - b$epsilon, log(1.5))
  calls <- lapply(test@Results, function(result) result@Table[[paste0("ResultDiff", result@Name)]])
  rounded <- lapply(test@Results, function(result) result@Table[[paste0("ProbDiff", result@Name)]])

  data <- SingleCellExperiment::SingleCellExperiment(list(counts = counts))
  rownames(data) <- genes
  if (!is.null(spike_counts)) {
    rownames(spike_counts) <- paste0("spike", seq_len(nrow(spike_counts)))
    SingleCellExperiment::altExp(data, "spikes") <- SingleCellExperiment::SingleCellExperiment(list(spike_counts))
  }
  list(
    version = as.character(utils::packageVersion("BASiCS")),
    variable = variable,
    shares = by_gene(BASiCS::BASiCS_VarianceDecomp(chain, Plot = FALSE), -(1:2)),
    offset = test@Offset,
    tails = lapply(tails, unname),
    calls = calls,
    rounded = rounded,
    counts = unname(BASiCS::BASiCS_DenoisedCounts(data, chain)),
    rates = unname(BASiCS::BASiCS_DenoisedRates(data, chain))
  )
}
