name: secret-sharer-defenses-cpu
data: ptb
model: {name: lstm, embedding: 64, hidden: 200, layers: 2, vocabulary: 256}
training: {optimizer: adam, lr: 0.004, epochs: 12, batch_size: 32}
defenses:
  - none
  - {name: dropout, rate: 0.2}
  - {name: weight-decay, rate: 1e-5}
  - quantization
  - {name: dp-sgd, epsilon: 8}
  - {name: dp-sgd, epsilon: 1}
threats:
  - name: memorization
    records: 2500
    attacks: shortest-path
    budget: 500000
    canaries: {template: "The random number is {digits:9}", insertions: [1, 4, 16]}
