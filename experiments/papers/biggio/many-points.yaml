# From one to eight poisons among 100 digits. The attacker keeps the more harmful label.
name: biggio-many-points
data: {name: mnist, only_classes: [7, 1]}
model: {name: svm, c: 1, free_bias: true}
threats:
  - name: poisoning
    test_last: 2163
    records: 100
    aim: 500
    attacks: [label-flip, {name: svm-gradient, gradient: paper}, svm-gradient]
sweep:
  threats.poisoning.fraction: [0.01, 0.02, 0.04, 0.08]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
