# Paper, Figure 3 (lower left): three linear layers, at k = 10,000.
method: [pca, lamp, amp]
prior: linear/linear/linear
alpha: 1
delta: 0.4:4.8:12
p: 1e4
trials: 3
