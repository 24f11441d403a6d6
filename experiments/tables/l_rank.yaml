title: The weight of L_rank, at 50% noise
datasets:
  Shoes val:
    args: --config experiments/shoes_rankvr.yaml --data.noise_ratio 0.5 --trainer.check_val_every_n_epoch 15
    folder: shoes
    metrics: {Avg: val/avg}
rows:
  λ1 0: --model.losses.rank.init_args.weight 0
  λ1 0.01: --model.losses.rank.init_args.weight 0.01
  λ1 0.1: --model.losses.rank.init_args.weight 0.1
  λ1 0.3: --model.losses.rank.init_args.weight 0.3
  λ1 1: --model.losses.rank.init_args.weight 1
  λ1 3: --model.losses.rank.init_args.weight 3
jobs: 4
