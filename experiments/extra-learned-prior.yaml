# AMP that learns the prior from each matrix, against PCA and the limit of AMP that is told it.
method: [pca, amp]
assumed_prior: learned
prior: [rademacher, sparse]
mixtures:
  sparse: [{weight: 0.9}, {weight: 0.1, variance: 10}]
delta: 0.15:1.2:8
p: 1000
trials: 5
