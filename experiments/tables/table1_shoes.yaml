title: Accuracy under noise on Shoes, after the paper's Table 1
datasets:
  Shoes test, adapters on frozen SigLIP 2:
    args: --config experiments/shoes_best.yaml --trainer.callbacks [] --trainer.check_val_every_n_epoch 99
    folder: shoes
    metrics: {Avg: test/avg}
rows:
  InfoNCE: --config experiments/methods/infonce.yaml
  RCL: --config experiments/methods/rcl.yaml
  TME (selection only): --config experiments/methods/tme.yaml
  RankVR: --config experiments/methods/rankvr.yaml
  RankVR's losses with the judge (default): --config experiments/methods/judge.yaml
  oracle (InfoNCE on the sound rows): --config experiments/methods/infonce.yaml --data.noise_oracle true
columns:
  0% noise: --data.noise_ratio 0
  20% noise: --data.noise_ratio 0.2
  50% noise: --data.noise_ratio 0.5
  80% noise: --data.noise_ratio 0.8
seeds: [0, 1, 2]
one_seed: [20% noise, 80% noise]
search:
  metric: val/avg
  trials: 4
  column: 50% noise
  space:
    model.temperature: {low: 0.05, high: 0.12, log: true}
    trainer.max_epochs: {low: 3, high: 10}
jobs: 2
