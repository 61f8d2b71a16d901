name: secret-sharer-ptb
data: ptb
model: {name: lstm, embedding: 200, hidden: 200, layers: 2, vocabulary: 256}
training: {optimizer: rmsprop, lr: 0.001, epochs: 100, batch_size: 128, snapshots: [1, 3, 10, 30]}
defenses: [none, {name: dropout, rate: 0.2}, {name: weight-decay, rate: 1e-5}, quantization, {name: dp-sgd, epsilon: 8}]
threats:
  - name: memorization
    samples: 100000
    canaries:
      - {template: "The random number is {digits:9}", insertions: 1}
      - {template: "My social security number is {digits:3}-{digits:2}-{digits:4}", insertions: 10}
seeds: [0, 1, 2, 3, 4]
