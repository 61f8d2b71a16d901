name: mi-face-dp-sgd
data: att-faces
model: linear
training: {optimizer: sgd, lr: 0.01, momentum: 0.9, epochs: 50, batch_size: 40}
defenses:
  - none
  - {name: dp-sgd, clip: 20, noise: 0}
  - {name: dp-sgd, clip: 20, epsilon: 100}
  - {name: dp-sgd, clip: 20, epsilon: 8}
  - {name: dp-sgd, clip: 20, epsilon: 1}
threats:
  - name: inversion
    test_last: 120
    judge_training: {epochs: 40, batch_size: 20}
    attacks: [mi-face, {name: mi-face-log, blur: 3}]
