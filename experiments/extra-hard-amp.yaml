# AMP in that hard phase, from a random start and from the truth.
method: amp
prior: sign/sign
hidden: 2
alpha: 4
init: [uninformed, informed]
delta: 0.3:1.2:10
p: 2e4
trials: 3
