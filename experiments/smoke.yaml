# A small run of the rank-one methods, to check an installation.
method: [pca, lamp, amp]
prior: sign
delta: [0.5, 1.5]
p: 1200
trials: 2
