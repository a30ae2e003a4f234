# Talk: the spectrum of the noisy matrix, and the shrinker over the oracle's values.
method: rie
alpha: [1, 5, 20]
delta: 0.5
m: 2000
estimator: [rie, empirical]
spectrum: true
