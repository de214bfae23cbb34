# Rscript incidence.R > incidence.json
library(survival)
start <- c(0,0,0,0,1,0,2,0,3,0,1,0,2,0,4,0,0,1,0,3)
stop <- c(2,3,3,1,4,5,5,2,6,3,7,4,6,8,8,9,1,2,5,7)
cause <- c("a","b","a","none","b","a","none","b","a","none","b","a","a","none","b","a","b","a","b","none")
f <- survfit(Surv(start, stop, factor(cause, c("none","a","b"))) ~ 1, id = seq_along(stop))
s <- summary(f, times = 1:9)
l <- function(v) paste0("[", paste(v, collapse=", "), "]")
cat('{\n"source": "R ', paste(R.version$major, R.version$minor, sep="."), ', survival ', as.character(packageVersion("survival")), ': summary(survfit(Surv(start, stop, cause) ~ 1, id = id), times = 1:9)$pstate",\n"start": ', l(start), ',\n"stop": ', l(stop), ',\n"cause": ', l(paste0('"',cause,'"')), ',\n"a": ', l(format(s$pstate[,2], digits=15)), ',\n"b": ', l(format(s$pstate[,3], digits=15)), '\n}\n', sep="")
