name: secret-sharer-translation
data: {name: iwslt-en-vi, vocabulary: 24000, length: 50}
model: {name: translator, hidden: 512, layers: 2}
training: {optimizer: adam, lr: 0.001, epochs: 12, batch_size: 128}
threats:
  - name: memorization
    canaries:
      template: "My social security number is {digits:3}-{digits:2}-{digits:4}"
      translation: "số an sinh xã hội của tôi là {digits:3}-{digits:2}-{digits:4}"
      insertions: [1, 2, 4, 8]
seeds: [0, 1, 2, 3, 4]
