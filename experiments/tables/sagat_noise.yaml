title: SA-GAT under noise, 2 epochs
datasets:
  Flickr8k test, frozen CLIP ViT-B/32:
    args: --config experiments/flickr8k_sagat.yaml --trainer.max_epochs 2 --trainer.check_val_every_n_epoch 2
    folder: flickr8k
    metrics: {rSum: test/rsum}
rows:
  plain heads: --model.graph null --model.weighers {}
  heads with the judge: --model.graph null
  SA-GAT: ""
columns:
  0% noise: --data.noise_ratio 0
  20% noise: --data.noise_ratio 0.2
  50% noise: --data.noise_ratio 0.5
seeds: [0]
jobs: 2
