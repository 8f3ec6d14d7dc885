# Shared by the scripts in this folder. Run them from the root of the repository.
suppressMessages(library(jsonlite))

read_data <- function(name) {
  paths <- file.path(c("hlmgrowth/datasets", "tests/data"), paste0(name, ".csv"))
  read.csv(paths[file.exists(paths)][1], stringsAsFactors = TRUE)
}

write_reference <- function(name, packages, cases) {
  versions <- paste(packages, sapply(packages, function(p) format(packageVersion(p))))
  source <- paste0(paste(versions, collapse = ", "), "; made by ", name, ".R")
  text <- toJSON(list(source = source, cases = cases), digits = I(10), auto_unbox = TRUE, pretty = 1)
  writeLines(text, file.path("tests/reference", paste0(name, ".json")))
}

plain <- function(x) matrix(as.numeric(as.matrix(x)), NROW(x))

tight <- function() {
  lme4::lmerControl("bobyqa", optCtrl = list(rhoend = 1e-12, maxfun = 1e6), check.conv.singular = "ignore")
}
