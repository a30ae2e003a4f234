# The Wishart counterpart of the paper's Figure 1.
method: phase-diagram
model: wishart
beta: 1
prior: [linear, sign, relu]
alpha: 0.1:100:100:log
delta: 0.1:20:100:log
