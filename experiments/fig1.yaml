# Paper, Figure 1: MMSE of the Wigner model for three activations.
method: phase-diagram
prior: [linear, sign, relu]
alpha: 0.1:100:100:log
delta: 0.025:100:120:log  # wide enough for every panel once divided by rho_v^2
figure:
  delta_over_rho2: true
