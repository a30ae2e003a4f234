# Paper, Figure 3 (upper right): the spectrum of LAMP's operator, and its two leading eigenvalues.
method: lamp
prior: linear
alpha: 2
delta: 0.5:6:12
spectrum: true  # needs dense matrices, so p is smaller
p: 2000
trials: 3
