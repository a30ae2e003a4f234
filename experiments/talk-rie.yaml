# Talk: the rotation-invariant estimator reaches the MMSE.
method: rie
signal: wishart
alpha: [0.5, 5, 20]
delta: 0.03:100:12:log
m: 1000
trials: 3
figure:
  title: The RIE (points) and the MMSE (lines)
