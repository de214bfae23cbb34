# Writes exact.json. Run it from this folder.
library(survival)
library(survey)
library(sandwich)

entries <- function(input, package, ...) {
  d <- read.csv(input)
  lapply(substitute(list(...))[-1], function(call) {
    list(
      package = package, version = as.character(packageVersion(package)),
      call = gsub(" +", " ", deparse1(call)), input = input,
      value = unname(drop(unclass(eval(call))))
    )
  })
}

found <- c(
  entries("exact_survey.csv", "survey",
    mean_weighted = SE(svymean(~ y + x1, svydesign(~1, weights = ~w, data = d)))^2,
    mean_clustered = SE(svymean(~ y + x1, svydesign(~unit, weights = ~1, data = d)))^2,
    mean_both = SE(svymean(~ y + x1, svydesign(~unit, weights = ~w, data = d)))^2,
    mean_counted = SE(svymean(~ y + x1, svydesign(~unit, weights = ~w, data = d[rep(1:12, d$k), ])))^2,
    mean_blocks = SE(svymean(~ y + x1, svydesign(~ I(((day - 1) * 8) %/% 12), weights = ~w, data = d)))^2
  ),
  entries("exact_survey.csv", "sandwich",
    slopes_rows = vcovHC(lm(y ~ x1 + x2, d), "HC0"),
    slopes_counted = vcovHC(lm(y ~ x1 + x2, d[rep(1:12, d$k), ]), "HC0"),
    slopes_weighted = vcovHC(lm(y ~ x1 + x2, d, weights = w), "HC0"),
    slopes_clustered = vcovCL(lm(y ~ x1 + x2, d), d$unit, type = "HC0"),
    slopes_both = vcovCL(lm(y ~ x1 + x2, d, weights = w), d$unit, type = "HC0"),
    slopes_counted_leverage = vcovHC(lm(y ~ x1 + x2, d[rep(1:12, d$k), ]), "HC2")
  ),
  entries("exact_survey.csv", "stats",
    quantiles = quantile(d$y, c(0.1, 0.25, 0.5, 7 / 13, 0.9), type = 6)
  ),
  entries("exact_survey.csv", "survival",
    auc = with(concordance(case ~ x1, d), c(concordance, var))
  ),
  entries("exact_times.csv", "survival",
    cox_right = coef(coxph(Surv(stop, event) ~ x1 + x2, d, ties = "breslow")),
    cox_from_zero = coef(coxph(Surv(stop - 2, event) ~ x1 + x2, d[-1, ], ties = "breslow")),
    cox_entry = coef(coxph(Surv(start, stop, event) ~ x1 + x2, d, ties = "breslow")),
    cox_weighted = coef(coxph(Surv(start, stop, event) ~ x1 + x2, d, w, ties = "breslow")),
    martingale = resid(coxph(Surv(start, stop, event) ~ 1, d, w, ties = "breslow")),
    null_curve = summary(survfit(Surv(start, stop, event) ~ 1, d, w, stype = 2), 1:9)$surv,
    kaplan_meier = sapply(split(d, cut(rank(d$x1), 3)), function(third) {
      summary(survfit(Surv(start, stop, event) ~ 1, third), 1:9, extend = TRUE)$surv
    }),
    concordance_right = with(concordance(Surv(stop, event) ~ guess, d), c(concordance, var)),
    concordance_entry = with(concordance(Surv(start, stop, event) ~ guess, d), c(concordance, var)),
    concordance_weighted = with(
      concordance(Surv(start, stop, event) ~ guess, d, weights = w), c(concordance, var)
    ),
    concordance_counted = with(
      concordance(Surv(start, stop, event) ~ guess, d[rep(1:15, d$w), ]), c(concordance, var)
    ),
    concordance_clustered = with(
      concordance(Surv(start, stop, event) ~ guess, d, cluster = unit), c(concordance, var)
    )
  )
)
lines <- sapply(found, jsonlite::toJSON, auto_unbox = TRUE, digits = NA)
writeLines(c("{", paste0('"', names(found), '": ', lines, collapse = ",\n"), "}"), "exact.json")
