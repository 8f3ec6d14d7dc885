# Rscript tests/reference/inference.R
source("tests/reference/common.R")
suppressMessages({ library(lmerTest); library(clubSandwich); library(emmeans) })

chicks <- read_data("chickweight")
chicks$Diet <- factor(chicks$Diet)
chicks <- chicks[chicks$Chick %% 3 == 0, ]
fit <- lmer(weight ~ Time * Diet + (Time | Chick), chicks, control = tight())
order <- c(1, 3:5, 2, 6:8)
joint <- diag(8)[6:8, ]
kr <- coef(summary(fit, ddf = "Kenward-Roger"))[order, ]
kr_test <- contest(fit, joint, ddf = "Kenward-Roger")
plain_fit <- as(fit, "lmerMod")
cr2 <- coef_test(plain_fit, vcov = "CR2")[order, ]
htz <- Wald_test(plain_fit, joint, vcov = "CR2", test = "HTZ")
means <- emmeans(fit, "Diet", at = list(Time = 14), lmer.df = "satterthwaite")
slopes <- as.data.frame(emtrends(fit, "Diet", var = "Time", lmer.df = "satterthwaite"))

sleep <- read_data("sleepstudy")
ml <- lme4::lmer(Reaction ~ Days + (Days | Subject), sleep, REML = FALSE, control = tight())
bartlett <- bartlett.test(lapply(split(sleep, sleep$Subject), function(d) lm(Reaction ~ Days, d)))

write_reference("inference", c("lme4", "lmerTest", "pbkrtest", "clubSandwich", "emmeans"), list(
  kenward_roger = list(bse = unname(kr[, 2]), ddf = unname(kr[, 3]), fvalue = kr_test$`F value`, df_denom = kr_test$DenDF),
  cr0 = coef_test(plain_fit, vcov = "CR0")$SE[order],
  cr2 = list(bse = cr2$SE, ddf = cr2$df, fvalue = htz$Fstat, df_denom = htz$df_denom),
  means = plain(as.data.frame(means)[, 2:4]),
  slopes = plain(slopes[, 2:4]),
  differences = plain(as.data.frame(pairs(means))[, 2:4]),
  adjusted = sapply(c("holm", "tukey", "sidak", "fdr", "none"),
    function(a) summary(pairs(means, adjust = a))$p.value, simplify = FALSE),
  profile = plain(confint(ml, parm = "theta_", level = 0.9, quiet = TRUE)),
  bartlett = unname(c(bartlett$statistic, bartlett$parameter, bartlett$p.value))
))
