# Writes two_stage.json. Run it from this folder.
library(survey)

d <- read.csv("survey.csv")
d$id <- paste(d$stratum, d$psu)
d$one <- ifelse(d$id == "a 1", "certain", d$stratum)
d$n_certain <- ifelse(d$stratum == "a", 1, d$n_psus)
d$everywhere <- 1
d$fifty <- 50
d$sixteen <- 16
d$twenty <- 20
repeated <- d[rep(1:nrow(d), d$k), ]

# The second stage drew each cluster's rows from as many as their weights sum to, over N / n.
two_stages <- function(table, strata, population, weights) {
  table$h <- table[[strata]]
  table$N <- table[[population]]
  table$weight <- table[[weights]]
  table$row <- seq_len(nrow(table))
  n <- ave(as.integer(factor(table$id)), table$h, FUN = function(id) length(unique(id)))
  table$M <- ave(table$weight, table$id, FUN = sum) * n / table$N
  svydesign(~ id + row, strata = ~h, weights = ~weight, fpc = ~ N + M, data = table)
}

entry <- function(design) {
  call <- bquote(svyglm(y ~ x1 + x2 + f, .(substitute(design))))
  fit <- eval(call)
  list(
    package = "survey", version = as.character(packageVersion("survey")),
    call = gsub(" +", " ", deparse1(call)), input = "survey.csv",
    value = list(estimate = unname(coef(fit))[-1], std_error = unname(SE(fit))[-1])
  )
}

found <- list(
  whole = entry(two_stages(d, "everywhere", "sixteen", "fifty")),
  partial = entry(two_stages(d, "everywhere", "twenty", "w")),
  strata = entry(two_stages(d, "stratum", "n_psus", "w")),
  certain = entry(two_stages(d, "one", "n_certain", "w")),
  all_certain = entry(two_stages(d, "id", "everywhere", "w")),
  domain = entry(subset(two_stages(d, "one", "n_certain", "w"), x2 > 0.3)),
  counted = entry(two_stages(repeated, "one", "n_certain", "w")),
  equal_weights = entry(svydesign(~1, weights = ~fifty, data = d))
)
lines <- sapply(found, jsonlite::toJSON, auto_unbox = TRUE, digits = NA)
writeLines(c("{", paste0('"', names(found), '": ', lines, collapse = ",\n"), "}"), "two_stage.json")
