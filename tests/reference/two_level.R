# Rscript tests/reference/two_level.R
source("tests/reference/common.R")
suppressMessages(library(lmerTest))

# `order` lists lme4's fixed effects in our order. The F test is of the last two of those.
case <- function(data, formula, reml = TRUE, order = NULL) {
  fit <- lmer(formula, read_data(data), REML = reml, control = tight())
  if (is.null(order)) order <- seq_along(fixef(fit))
  table <- coef(summary(fit))[order, , drop = FALSE]
  effects <- ranef(fit, condVar = TRUE)[[1]]
  joint <- contest(fit, diag(length(order))[tail(order, 2), , drop = FALSE])
  list(
    call = paste(deparse(formula), collapse = ""), llf = as.numeric(logLik(fit)),
    aic = AIC(fit), bic = BIC(fit), singular = isSingular(fit),
    params = unname(table[, 1]), bse = unname(table[, 2]), ddf = unname(table[, 3]),
    pvalues = unname(table[, 5]), tau = plain(VarCorr(fit)[[1]]), sigma2 = sigma(fit)^2,
    random_effects = plain(head(effects, 3)),
    random_effects_se = plain(t(matrix(apply(attr(effects, "postVar")[, , 1:3, drop = FALSE], 3,
      function(v) sqrt(diag(v))), ncol(effects)))),
    fittedvalues = unname(head(fitted(fit), 5)), fvalue = joint$`F value`, df_denom = joint$DenDF
  )
}

write_reference("two_level", c("lme4", "lmerTest"), list(
  sleep = case("sleepstudy", Reaction ~ Days + (Days | Subject)),
  sleep_ml = case("sleepstudy", Reaction ~ Days + (Days | Subject), FALSE),
  sleep_curved_mean = case("sleepstudy", Reaction ~ Days + I(Days^2) + (Days | Subject)),
  orthodont = case("orthodont", distance ~ age * Sex + (age | Subject), order = c(1, 3, 2, 4)),
  early = case("early", cog ~ time * trt + (time | id), order = c(1, 3, 2, 4)),
  dyestuff2 = case("dyestuff2", Yield ~ 1 + (1 | Batch)),
  chicks = case("chickweight", weight ~ Time * factor(Diet) + (Time | Chick), order = c(1, 3:5, 2, 6:8)),
  science = case("head_start", science ~ months * (language + hours) + (months | child),
    order = c(1, 3, 4, 2, 5, 6))
))
