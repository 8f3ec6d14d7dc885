# Reference values for hglm. Every case's parameters are in the order of packed_params.
source("tests/reference/common.R")
suppressMessages({library(lme4); library(glmmTMB); library(ordinal); library(survey)})

wheeze <- transform(read_data("wheeze"), age = age - 9)
epilepsy <- read_data("epilepsy")
koch <- transform(read_data("koch"), y = ordered(y), id = factor(id))
lower <- function(x) x[lower.tri(x, diag = TRUE)]

of_glmer <- function(...) {
  fit <- glmer(..., nAGQ = 25, control = glmerControl("bobyqa", optCtrl = list(rhoend = 1e-10)))
  list(params = fixef(fit), bse = sqrt(diag(vcov(fit))), tau = lower(VarCorr(fit)[[1]]))
}
of_tmb <- function(fit, extra = NULL) {
  effects <- ranef(fit)$cond[[1]]
  list(
    params = fixef(fit)$cond, bse = sqrt(diag(vcov(fit)$cond)), llf = c(logLik(fit)),
    tau = c(unlist(lapply(VarCorr(fit)$cond, lower)), extra), modes = plain(head(effects, 5))
  )
}
of_clmm <- function(link) {
  fit <- clmm(y ~ trt + day + (1 | id), data = koch, link = link, nAGQ = 25)
  list(
    params = fit$beta, bse = sqrt(diag(vcov(fit)))[3:4], llf = c(logLik(fit)),
    tau = c(VarCorr(fit)[[1]], fit$alpha)
  )
}
slopes <- glmmTMB(seizures ~ arm + visit + offset(log(weeks)) + (visit | subject), epilepsy, poisson)
negbin <- glmmTMB(seizures ~ arm + visit + offset(log(weeks)) + (1 | subject), epilepsy, nbinom2)
gamma <- glmmTMB(weight ~ Time + (1 | Chick), read_data("chickweight"), Gamma("log"))
profiled <- confint(negbin, method = "uniroot", parm = 4:5)

schools <- transform(read_data("schools"), stratum = school %/% 3, psu = school %% 3, w = 1 + wave %% 3)
schools <- transform(schools, high = 1 * (y > 3), grade = ordered((y > 1) + (y > 4)), capped = pmin(y, 5))
design <- svydesign(~psu, strata = ~stratum, weights = ~w, data = schools, nest = TRUE)
of_survey <- function(fit, kept) list(params = coef(fit)[kept], bse = sqrt(diag(vcov(fit)))[kept])
exact <- glm.control(1e-12)

write_reference("generalized", c("lme4", "glmmTMB", "ordinal", "survey"), list(
  logit = of_glmer(wheeze ~ smoke + age + (1 | child), wheeze, binomial),
  cloglog = of_glmer(wheeze ~ smoke + age + (1 | child), wheeze, binomial("cloglog")),
  trials = of_glmer(cbind(incidence, size - incidence) ~ period + (1 | herd), read_data("cbpp"), binomial),
  slopes = of_tmb(slopes),
  negbin = c(of_tmb(negbin, 1 / sigma(negbin)), list(profile = plain(profiled[, 1:2]), rows = rownames(profiled))),
  gamma = of_tmb(gamma, sigma(gamma)^2),
  three_levels = of_tmb(glmmTMB(all_yes ~ time + (1 | person) + (1 | district), read_data("attitudes"), binomial)),
  ordinal_logit = of_clmm("logit"),
  ordinal_probit = of_clmm("probit"),
  survey_logit = of_survey(svyglm(high ~ t + x, design, family = quasibinomial, control = exact), 1:3),
  survey_jackknife = of_survey(
    svyglm(high ~ t + x, as.svrepdesign(design, "JKn"), family = quasibinomial, control = exact), 1:3
  ),
  survey_ordinal = of_survey(svyolr(grade ~ t + x, design, control = list(reltol = 1e-14)), 1:2),
  survey_censored = of_survey(svysurvreg(Surv(capped, y < 5) ~ t + x, design, dist = "gaussian"), 1:3)
))
