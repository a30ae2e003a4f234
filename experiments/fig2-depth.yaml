# Paper, Figure 2 (lower): MMSE against noise for one, two and three layers of equal width.
method: se
prior:
  [linear, linear/linear, linear/linear/linear,
   sign, sign/sign, sign/sign/sign,
   relu, relu/relu, relu/relu/relu]
alpha: 1  # hidden widths default to 1
delta: 2e-3:10:90:log
figure:
  panels: activation  # one panel for each activation, one curve for each depth
