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

installed_basics <- function(load) {
  error_in <- function(work) {
    outcome <- tryCatch(list(work), error = conditionMessage)
    if (is.character(outcome)) outcome
  }
  installed <- nzchar(system.file(package = "BASiCS"))
  error <- if (installed && load) error_in(loadNamespace("BASiCS"))
  list(
    version = if (installed) format(utils::packageVersion("BASiCS")),
    error = error,
    changed_step = if (installed && load && is.null(error)) error_in(basics_steps())
  )
}
