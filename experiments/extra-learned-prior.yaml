# AMP that learns the prior from each matrix, against PCA and the limit of AMP that is told it.
method: [pca, amp]
assumed_prior: learned
model: wishart
beta: 2
prior: [rademacher, gauss-bernoulli, three-levels]
sparsity: 0.3
mixtures:
  three-levels: [{weight: 0.15, mean: -1.8}, {weight: 0.7}, {weight: 0.15, mean: 1.8}]
delta: 0.1:1.5:8
p: 1000
trials: 5
