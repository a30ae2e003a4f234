# The Wishart counterpart of the paper's Figure 3.
method: [pca, lamp, amp]
model: wishart
beta: 1
prior: [linear, sign]
alpha: 2
delta: 0.2:2:10
p: 1e4
trials: 3
