# Sketch + text retrieval on your own table (image, and any of sketch, text, labels).
extends: [flickr8k_taskformer.yaml, methods/judge_weights.yaml]
model:
  init_args:
    recipe: {backbone_lr: 5.0e-5, warmup_limit: 0.2}
data:
  class_path: eigenlens.datamodules.Sketches
  init_args: {root: data/sketches, batch_size: 64, augmentation: {jitter: 0.0, sketch_dropout: 0.15, word_dropout: 0.6, variants: 3}}
choose: true
schedule: {epochs: 2, steps: 240, most_epochs: 20}
trainer: {max_epochs: null}
