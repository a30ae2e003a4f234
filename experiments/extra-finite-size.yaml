# AMP converges to state evolution, from a hundred entries to a million.
method: amp
prior: sign
alpha: 2
delta: 1
p: 1e2:1e6:9:log
trials: 8
