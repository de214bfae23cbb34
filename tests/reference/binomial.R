# Prints binomial.json: logistic regressions of lme4's cbpp and of esoph.
library(jsonlite)
data(cbpp, package = "lme4")
cattle <- glm(cbind(incidence, size - incidence) ~ period, binomial, cbpp)
cancer <- glm(
  cbind(ncases, ncontrols) ~ as.integer(agegp) + as.integer(alcgp) + as.integer(tobgp),
  binomial, esoph
)
first <- match(1:4, cbpp$period)
cat(toJSON(list(
  version = R.version.string,
  cbpp = list(probabilities = unname(fitted(cattle)[first])),
  esoph = list(slopes = unname(coef(cancer)[-1]), probabilities = unname(fitted(cancer)))
), digits = 10, auto_unbox = TRUE))
