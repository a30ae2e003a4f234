# The hard phase of sparse PCA.
method: phase-diagram
prior: gauss-bernoulli
sparsity: 0.01:0.5:60:log
delta: 2e-5:0.6:200:log
