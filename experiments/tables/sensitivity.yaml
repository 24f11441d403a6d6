title: RankVR's sensitivity, one setting at a time, at 50% noise
datasets:
  Colourways val:
    args: --config experiments/triplets.yaml --choose false --trainer.max_epochs 15 --config experiments/methods/rankvr.yaml --data.noise_ratio 0.5
    folder: colourways
    metrics: {R@1: val/recall@1}
rows:
  γ 1, σ 1, λ1 0.1, λ2 0.1, batch 128: ""
  γ 0.3: --model.weighers.gscp.init_args.gamma 0.3
  γ 3: --model.weighers.gscp.init_args.gamma 3
  σ 0.3: --model.losses.kcl.init_args.sigma 0.3
  σ 2: --model.losses.kcl.init_args.sigma 2
  λ1 0.01: --model.losses.rank.init_args.weight 0.01
  λ1 1: --model.losses.rank.init_args.weight 1
  λ2 0.03: --model.losses.kcl.init_args.weight 0.03
  λ2 0.3: --model.losses.kcl.init_args.weight 0.3
  λ2 1: --model.losses.kcl.init_args.weight 1
  batch 16: --data.batch_size 16
  batch 32: --data.batch_size 32
  batch 64: --data.batch_size 64
  batch 256: --data.batch_size 256
  batch 512: --data.batch_size 512
  batch 512, RankVR+: --data.batch_size 512 --config experiments/methods/rankvr_plus.yaml
  80% noise: --data.noise_ratio 0.8
  80% noise, InfoNCE: --data.noise_ratio 0.8 --config experiments/methods/infonce.yaml
  80% noise, RankVR+: --data.noise_ratio 0.8 --config experiments/methods/rankvr_plus.yaml
seeds: [0]
jobs: 4
