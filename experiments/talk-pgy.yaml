# Talk: orders 2 and 3 of the PGY expansion against the optimum.
method: rie
alpha: [0.2, 0.5, 1]
delta: 0.2:2:10
estimator: [pgy2, pgy3, rie]
m: 1000
trials: 3
figure:
  y: excess_mse  # the error over the MMSE, less one
