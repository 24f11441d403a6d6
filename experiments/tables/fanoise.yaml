title: FANoise's scalings on real photos, with a head on frozen CLIP
datasets:
  Flickr8k and Colourways in MMEB's layout:
    args: --config experiments/mmeb_clip.yaml --trainer.check_val_every_n_epoch 8
    folder: photo-tasks
    metrics: {Precision@1 on val: val/precision@1, on test: test/precision@1}
rows:
  no noise: "--model.losses '{infonce: {class_path: InfoNCE}}'"
  isotropic, α 0.1: --model.losses.fanoise.init_args.scaling isotropic --model.losses.fanoise.init_args.alpha 0.1
  isotropic, α 0.3: --model.losses.fanoise.init_args.scaling isotropic --model.losses.fanoise.init_args.alpha 0.3
  isotropic, α 1.0: --model.losses.fanoise.init_args.scaling isotropic --model.losses.fanoise.init_args.alpha 1.0
  uniform, α 0.1: --model.losses.fanoise.init_args.scaling uniform --model.losses.fanoise.init_args.alpha 0.1
  uniform, α 0.3: --model.losses.fanoise.init_args.scaling uniform --model.losses.fanoise.init_args.alpha 0.3
  uniform, α 1.0: --model.losses.fanoise.init_args.scaling uniform --model.losses.fanoise.init_args.alpha 1.0
  linear, α 0.1: --model.losses.fanoise.init_args.scaling linear --model.losses.fanoise.init_args.alpha 0.1
  linear, α 0.3: --model.losses.fanoise.init_args.scaling linear --model.losses.fanoise.init_args.alpha 0.3
  linear, α 1.0: --model.losses.fanoise.init_args.scaling linear --model.losses.fanoise.init_args.alpha 1.0
  sublinear, α 0.1: --model.losses.fanoise.init_args.scaling sublinear --model.losses.fanoise.init_args.alpha 0.1
  sublinear, α 0.3: --model.losses.fanoise.init_args.scaling sublinear --model.losses.fanoise.init_args.alpha 0.3
  sublinear, α 1.0: --model.losses.fanoise.init_args.scaling sublinear --model.losses.fanoise.init_args.alpha 1.0
jobs: 4
