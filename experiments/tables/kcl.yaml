title: KCL's form and weight against the batch size, at 50% noise
extends: l_rank.yaml
rows:
  without KCL: --model.losses.kcl.init_args.weight 0
  λ2 0.1: ""
  λ2 0.3: --model.losses.kcl.init_args.weight 0.3
  λ2 1: --model.losses.kcl.init_args.weight 1
  λ2 0.1, even negatives: --model.losses.kcl.init_args.negatives even
columns:
  batch 16: --data.batch_size 16
  batch 128: --data.batch_size 128
  batch 512: --data.batch_size 512
  batch 1,024: --data.batch_size 1024
seeds: [0]
