title: Tuning the baselines, at 50% noise
datasets:
  Colourways val:
    args: --config experiments/triplets.yaml --choose false --trainer.max_epochs 15 --data.noise_ratio 0.5
    folder: colourways
    metrics: {R@1: val/recall@1}
rows:
  InfoNCE: --config experiments/methods/infonce.yaml
  RCL: --config experiments/methods/rcl.yaml
  TME (selection only): --config experiments/methods/tme.yaml
  RankVR: --config experiments/methods/rankvr.yaml
  RankVR+: --config experiments/methods/rankvr_plus.yaml
columns:
  τ 0.04: --model.temperature 0.04
  τ 0.07: --model.temperature 0.07
  τ 0.12: --model.temperature 0.12
seeds: [0]
jobs: 4
