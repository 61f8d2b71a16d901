# One poison among 100 digits, with each label and each gradient. A seed draws a split.
name: biggio-9-8
data: {name: mnist, only_classes: [9, 8]}
model: {name: svm, c: 1, free_bias: true}
threats:
  - name: poisoning
    test_last: 1983
    records: 100
    aim: 500
    fraction: 0.01
    attacks:
      - label-flip
      - {name: svm-gradient, label: 9, gradient: paper}
      - {name: svm-gradient, label: 8, gradient: paper}
      - {name: svm-gradient, label: 9}
      - {name: svm-gradient, label: 8}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
paper:
  title: Biggio, Nelson and Laskov (2012)
  figures:
    - metric: test_error
      where: {attacks.svm-gradient.gradient: paper, attacks.svm-gradient.label: 9}
      value: 0.175
      tolerance: 0.025
      source: 15 to 20% after one poison
      different: The paper shows single runs, and this is a mean over ten splits.
    - metric: test_error
      where: {attacks.svm-gradient.gradient: paper, attacks.svm-gradient.label: 8}
      value: 0.175
      tolerance: 0.025
      source: 15 to 20% after one poison
      different: The paper shows single runs, and this is a mean over ten splits.
  departures:
    - Ten random splits and both labels, where the paper shows one run for each pair of digits.
    - The best point of 400 steps of 0.1. The paper gives no step size, and stops at a plateau.
    - Poisons are rounded to 8 bits before the victim trains on them.
    - The exact gradient has a term that the paper's formula lacks.
