# What the worker process needs from R, whatever it is asked to run.

prepare_session <- function() {
  options(warn = 1)
  # Names saved without a declared encoding are UTF-8 in practice, whatever the locale of this process.
  for (locale in c("C.UTF-8", "en_US.UTF-8")) {
    if (!l10n_info()[["UTF-8"]]) suppressWarnings(Sys.setlocale("LC_CTYPE", locale))
  }
}

# `code` is R code for a function. The arguments stay values, so users' text is never parsed.
answer_call <- function(code, arguments) {
  tryCatch(
    list(value = do.call(eval(str2lang(code), globalenv()), arguments)),
    error = function(error) list(error = conditionMessage(error))
  )
}

installed_basics <- function() {
  if (nzchar(system.file(package = "BASiCS"))) format(utils::packageVersion("BASiCS"))
}

# Load BASiCS, and say which of its internal steps has changed, if any has.
changed_step <- function() {
  loadNamespace("BASiCS")
  outcome <- tryCatch(basics_steps(), error = conditionMessage)
  if (is.character(outcome)) outcome
}
