# Paper, Figure 2 (upper): MMSE against noise, from no compression to a thousandfold.
method: se
prior: [linear, sign, relu]
alpha: [0, 1, 10, 100, 1000]
delta: 1e-2:3e3:90:log
