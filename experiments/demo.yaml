# The phase diagram of a one-layer sign network.
method: phase-diagram
prior: sign
alpha: 0.1:100:100:log  # start:stop:count, evenly spaced in the logarithm
delta: 0.1:100:100:log
