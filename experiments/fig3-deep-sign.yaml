# Paper, Figure 3 (lower right): two sign layers, at k = 20,000.
method: [pca, lamp, amp]
prior: sign/sign
alpha: 1
delta: 0.2:2:10
p: 2e4
trials: 3
