# Writes survey.json. Run it from this folder.
library(survey)

d <- read.csv("survey.csv")
d$id <- paste(d$stratum, d$psu)
d$one <- ifelse(d$id == "a 1", "certain", d$stratum)
d$n_certain <- ifelse(d$stratum == "a", 1, d$n_psus)

entry <- function(design, response = "y") {
  call <- bquote(svyglm(.(str2lang(paste(response, "~ x1 + x2 + f"))), .(substitute(design))))
  fit <- eval(call)
  list(
    package = "survey", version = as.character(packageVersion("survey")),
    call = gsub(" +", " ", deparse1(call)), input = "survey.csv",
    value = list(
      estimate = unname(coef(fit))[-1], std_error = unname(SE(fit))[-1],
      freedom = degf(fit$survey.design)
    )
  )
}

found <- list(
  weights = entry(svydesign(~1, weights = ~w, data = d)),
  clusters = entry(svydesign(~id, weights = ~w, data = d)),
  strata = entry(svydesign(~1, strata = ~stratum, weights = ~w, data = d)),
  nested = entry(svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = d)),
  finite = entry(svydesign(~id, strata = ~stratum, weights = ~w, fpc = ~n_psus, data = d)),
  finite_rows = entry(svydesign(~1, strata = ~stratum, fpc = ~n_rows, data = d)),
  finite_clusters = entry(svydesign(~id, weights = ~w, fpc = rep(20, nrow(d)), data = d)),
  certain = entry(svydesign(~id, strata = ~one, weights = ~w, fpc = ~n_certain, data = d)),
  domain = entry(
    subset(svydesign(~id, strata = ~stratum, weights = ~w, fpc = ~n_psus, data = d), adult == 1)
  ),
  domain_of_rows = entry(
    subset(svydesign(~1, strata = ~stratum, fpc = ~n_rows, data = d), adult == 1)
  ),
  domain_of_clusters = entry(subset(svydesign(~id, weights = ~w, data = d), adult == 1)),
  domain_of_weights = entry(subset(svydesign(~1, weights = ~w, data = d), adult == 1)),
  counted = entry(
    subset(svydesign(~1, strata = ~stratum, fpc = ~n_rows, data = d[rep(1:nrow(d), d$k), ]), adult == 1)
  ),
  incomplete = entry(svydesign(~id, strata = ~stratum, weights = ~w, data = d), "gappy")
)
lines <- sapply(found, jsonlite::toJSON, auto_unbox = TRUE, digits = NA)
writeLines(c("{", paste0('"', names(found), '": ', lines, collapse = ",\n"), "}"), "survey.json")
