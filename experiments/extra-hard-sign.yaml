# A hard phase under a generative prior: two sign layers allow exact recovery that AMP misses.
method: phase-diagram
prior: sign/sign
hidden: 2
alpha: 2:20:100:log
delta: 0.1:20:100:log
