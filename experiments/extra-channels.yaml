# Noise that is not Gaussian: expectation propagation against the PGY expansion.
method: rie
alpha: 1
channel: [missing, sign, laplace]
delta: 0.03:3:7:log
estimator: [pgy2, pgy3, ep]
m: 500
trials: 2
