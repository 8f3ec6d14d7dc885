# Rscript tests/reference/structures.R
source("tests/reference/common.R")
suppressMessages(library(nlme))

d <- read_data("schools")
d <- d[order(d$id, d$wave), ]
d$visit <- d$wave + 1
fixed <- y ~ t * x + w
control <- lmeControl(maxIter = 500, msMaxIter = 500, tolerance = 1e-10, msTol = 1e-12, returnObject = TRUE)

report <- function(fit, errors) list(
  llf = as.numeric(logLik(fit)), bse = unname(sqrt(diag(as.matrix(vcov(fit))))[c("x", "t:x")]),
  sigma2 = sigma(fit)^2, errors = I(as.numeric(errors))
)
by_nlme <- function(fit) report(fit, c(
  if (!is.null(fit$modelStruct$corStruct)) coef(fit$modelStruct$corStruct, FALSE),
  if (inherits(fit$modelStruct$varStruct, "varExp")) 2 * coef(fit$modelStruct$varStruct, FALSE)
))
by_lme4 <- function(formula) report(lme4::lmer(formula, d, control = tight()), numeric())
d$a <- as.numeric(d$arm == "a")
d$b <- 1 - d$a

write_reference("structures", c("nlme", "lme4"), list(
  AR1 = by_nlme(lme(fixed, d, ~ t | id, corAR1(form = ~ wave | id), control = control)),
  CAR1 = by_nlme(lme(fixed, d, ~ t | id, corCAR1(form = ~ t | id), varExp(form = ~ t), control = control)),
  ARMA = by_nlme(gls(fixed, d, corARMA(c(0.5, 0.1, 0.1), form = ~ wave | id, p = 2, q = 1))),
  Spatial = by_nlme(gls(fixed, d, corExp(form = ~ t + w | id))),
  Unstructured = by_nlme(gls(fixed, d, corSymm(form = ~ visit | id))),
  Proportional = by_nlme(lme(fixed, d, ~ t | id, weights = varFixed(~ v), control = control)),
  diagonal = by_lme4(y ~ t * x + w + (t || id)),
  by_arm = by_lme4(y ~ t * x + w + (0 + a + a:t | id) + (0 + b + b:t | id)),
  three_levels = by_lme4(y ~ t * x + w + (t | id) + (t | school))
))
