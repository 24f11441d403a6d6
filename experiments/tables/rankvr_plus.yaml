title: The parts of RankVR+, at 50% noise
datasets:
  Colourways val:
    args: --config experiments/triplets.yaml --config experiments/methods/rankvr_plus.yaml --choose false --trainer.max_epochs 15 --data.noise_ratio 0.5
    folder: colourways
    metrics: {R@1: val/recall@1, R@5: val/recall@5}
rows:
  RankVR+ (cosine, text fit, memory, KCL): ""
  ι in place of the cosine: >-
    --model.weighers '{
      match: {class_path: GSCP, init_args: {signal: iota, gamma: 3, offset: 1, memory: 0.7, weighs_rows: true}},
      text: {class_path: TextFit, init_args: {gamma: 3, offset: 1, memory: 0.7}}}'
  without text fit: "--model.weighers '{match: {class_path: Cosine, init_args: {gamma: 3, offset: 1, memory: 0.7}}}'"
  without memory: --model.weighers.match.init_args.memory 0 --model.weighers.text.init_args.memory 0
  without KCL: --model.losses.kcl.init_args.weight 0
  plain cosine (no text fit, no memory): "--model.weighers '{match: {class_path: Cosine, init_args: {gamma: 3, offset: 1, memory: 0}}}'"
jobs: 4
