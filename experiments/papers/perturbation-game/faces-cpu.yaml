name: perturbation-game-faces-cpu
data: att-faces
model: {name: cnn, channels: [8, 16, 32], hidden: [128]}
training: {lr: 0.002, epochs: 30, batch_size: 20, schedule: cosine, augment: [crop]}
threats:
  - {name: perturbation-game, test_last: 120, steps: 30}
paper:
  title: Oh, Fritz and Schiele (2017)
  reduced: true
  figures:
    - {metric: game_value, value: 0.0726, source: the value of the matrix in the authors' code}
  departures:
    - A small CNN learns 40 people from seven AT&T photos each. The paper recognizes PIPA's heads
      by SVMs on the features of ImageNet networks.
    - The radius gives each pixel the same root mean square change as 1,000 does in the paper.
    - A step has a set length, which shrinks. The authors' is a fixed multiple of the gradient.
    - Translation and cropping reach a tenth of the side, which is our choice.
    - The user takes 30 steps, not 100.
